"""Logs, exec, attach, cp, port-forward and debug, with real kubectl."""

import subprocess
from datetime import datetime

from tests.e2e.machine import IMAGE, until
from tests.e2e.space import SLEEP, container


def test_logs_obey_their_flags(space):
    assert space.output(container("echo one; echo two; printf three")) == ["one", "two", "three"]
    assert space.kubectl("logs", "pod", "--tail=2") == "two\nthree"
    assert space.kubectl("logs", "pod", "--limit-bytes=5") == "one\nt"
    assert space.kubectl("logs", "pod", "--since-time=2999-01-01T00:00:00Z") == ""
    time, text = space.kubectl("logs", "pod", "--timestamps", "--since=1h").splitlines()[0].split()
    assert (text, datetime.fromisoformat(time).tzname()) == ("one", "UTC")


def test_a_followed_log_goes_on_across_a_rotation_and_ends_with_its_container(space):
    script = "seq 30000; until [ -e /go ]; do sleep 0.1; done; echo last"
    pod = space.start(container(script), restartPolicy="Never")
    space.ready()
    command = ("kubectl", "--namespace", space.name, "logs", "--follow", "pod")
    with space.machine.background(*command, stdout=subprocess.PIPE) as following:
        assert following.stdout.readline() == "1\n"
        until(lambda: list(space.machine.layout.logs.glob(f"*{pod['metadata']['uid']}/main/0.log.1")))
        space.machine.attempt("kubectl", "--namespace", space.name, "exec", "pod", "--", "touch", "/go")
        assert following.stdout.read().split() == [*map(str, range(2, 30001)), "last"]
    assert space.kubectl("logs", "pod", "--tail=2") == "30000\nlast\n"


def test_exec_cp_and_port_forward(space, tmp_path):
    space.start(container(f"httpd -p 80 -h /tmp; {SLEEP}"))
    space.ready()
    kubectl = ("kubectl", "--namespace", space.name)
    result = space.machine.attempt(
        *kubectl, "exec", "-i", "pod", "--", "sh", "-c", "cat; echo no >&2; exit 7", stdin="in"
    )
    assert (result.returncode, result.stdout, result.stderr.splitlines()[0]) == (7, "in", "no")
    in_terminal = "import pty, sys; pty.spawn(sys.argv[1:])"
    with space.machine.background(
        "python",
        "-c",
        in_terminal,
        *kubectl,
        "exec",
        "-it",
        "pod",
        "--",
        "tty",
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as terminal:
        assert "/dev/pts/0" in terminal.stdout.read()

    (tmp_path / "page").write_text("copied\n" * 100_000)
    space.kubectl("cp", tmp_path / "page", "pod:/tmp/page")
    with space.machine.background(*kubectl, "port-forward", "pod", ":80", stdout=subprocess.PIPE) as forwarding:
        address = forwarding.stdout.readline().split()[2]
        assert space.machine.run("busybox", "wget", "-qO-", f"http://{address}/page") == "copied\n" * 100_000


def test_the_python_client_can_exec_over_websocket(space):
    space.start()
    space.ready()
    script = (
        "import sys, kubernetes as k; k.config.load_kube_config();"
        "call = k.client.CoreV1Api().connect_get_namespaced_pod_exec;"
        "print(k.stream.stream(call, 'pod', sys.argv[1], command=['echo', 'hi'], stdout=True), end='')"
    )
    assert space.machine.run("python", "-c", script, space.name) == "hi\n"


def test_attach_and_debug(space):
    space.start(container("read word; echo got $word; exec sleep 1000", stdin=True, stdinOnce=True))
    space.ready()
    with space.machine.background(
        "kubectl", "-n", space.name, "attach", "-i", "pod", stdin=subprocess.PIPE
    ) as attached:
        attached.stdin.write("this\n")
        attached.stdin.flush()
        until(lambda: space.logs() == "got this\n")
    space.kubectl(
        "debug", "pod", f"--image={IMAGE}", "--target=main", "--container=look", "--profile=general", "--", "ps"
    )
    until(lambda: "sleep 1000" in space.logs(query="container=look"))
