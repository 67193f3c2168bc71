"""Logs, exec, attach, cp, port-forward and debug, with real kubectl."""

import subprocess
from datetime import datetime

from tests.e2e.machine import IMAGE, until
from tests.e2e.namespace import SLEEP, container


def test_logs_obey_their_flags(ns):
    assert ns.output(container("echo one; echo two; printf three")) == ["one", "two", "three"]
    assert ns.kubectl("logs", "pod", "--tail=2") == "two\nthree"
    assert ns.kubectl("logs", "pod", "--limit-bytes=5") == "one\nt"
    assert ns.kubectl("logs", "pod", "--since-time=2999-01-01T00:00:00Z") == ""
    time, text = ns.kubectl("logs", "pod", "--timestamps", "--since=1h").splitlines()[0].split()
    assert (text, datetime.fromisoformat(time).tzname()) == ("one", "UTC")


def test_a_followed_log_goes_on_across_a_rotation_and_ends_with_its_container(ns):
    script = "seq 30000; until [ -e /go ]; do sleep 0.1; done; echo last"
    pod = ns.start(container(script), restartPolicy="Never")
    ns.ready()
    command = ("kubectl", "--namespace", ns.name, "logs", "--follow", "pod")
    with ns.machine.background(*command, stdout=subprocess.PIPE) as following:
        assert following.stdout.readline() == "1\n"
        until(lambda: list(ns.machine.layout.logs.glob(f"*{pod['metadata']['uid']}/main/0.log.1")))
        ns.machine.attempt("kubectl", "--namespace", ns.name, "exec", "pod", "--", "touch", "/go")
        assert following.stdout.read().split() == [*map(str, range(2, 30001)), "last"]
    assert ns.kubectl("logs", "pod", "--tail=2") == "30000\nlast\n"


def test_exec_cp_and_port_forward(ns, tmp_path):
    ns.start(container(f"httpd -p 80 -h /tmp; {SLEEP}"))
    ns.ready()
    kubectl = ("kubectl", "--namespace", ns.name)
    result = ns.machine.attempt(*kubectl, "exec", "-i", "pod", "--", "sh", "-c", "cat; echo no >&2; exit 7", stdin="in")
    assert (result.returncode, result.stdout, result.stderr.splitlines()[0]) == (7, "in", "no")
    in_terminal = "import pty, sys; pty.spawn(sys.argv[1:])"
    with ns.machine.background(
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
    ns.kubectl("cp", tmp_path / "page", "pod:/tmp/page")
    with ns.machine.background(*kubectl, "port-forward", "pod", ":80", stdout=subprocess.PIPE) as forwarding:
        address = forwarding.stdout.readline().split()[2]
        assert ns.machine.run("busybox", "wget", "-qO-", f"http://{address}/page") == "copied\n" * 100_000


def test_the_python_client_can_exec_over_websocket(ns):
    ns.start()
    ns.ready()
    script = (
        "import sys, kubernetes as k; k.config.load_kube_config();"
        "call = k.client.CoreV1Api().connect_get_namespaced_pod_exec;"
        "print(k.stream.stream(call, 'pod', sys.argv[1], command=['echo', 'hi'], stdout=True), end='')"
    )
    assert ns.machine.run("python", "-c", script, ns.name) == "hi\n"


def test_attach_and_debug(ns):
    ns.start(container("read word; echo got $word; exec sleep 1000", stdin=True, stdinOnce=True))
    ns.ready()
    with ns.machine.background("kubectl", "-n", ns.name, "attach", "-i", "pod", stdin=subprocess.PIPE) as attached:
        attached.stdin.write("this\n")
        attached.stdin.flush()
        until(lambda: ns.logs() == "got this\n")
    ns.kubectl("debug", "pod", f"--image={IMAGE}", "--target=main", "--container=look", "--profile=general", "--", "ps")
    until(lambda: "sleep 1000" in ns.logs(query="container=look"))
