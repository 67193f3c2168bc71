"""Exec and attach in a simulated container."""

import asyncio
import hashlib
import os
import pty
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.builders import pod
from wherry import ApiError, AsyncCluster, Cluster, ExecResult

LARGE = bytes(range(256)) * 20_000
both_protocols = pytest.mark.parametrize("spdy", [False, True], ids=["websocket", "spdy"])


@pytest.fixture
def shell(cluster):
    """The pod `p`, whose container knows a few commands."""

    @cluster.simulate(image="app:*")
    def program(container):
        @container.on_exec
        def run(process):
            match process.command:
                case ["name"]:
                    print(container.name, file=process.stdout)
                case ["fail", code]:
                    process.stderr.write(b"no\n")
                    return int(code)
                case ["cat"]:
                    while data := process.stdin.read1():
                        process.stdout.write(data)
                case ["line"]:
                    process.stderr.write(f"{process.tty} ".encode() + process.stdin.readline())
                case ["large"]:
                    process.stdout.write(LARGE)
                case ["sum"]:
                    process.stdout.write(hashlib.sha256(process.stdin.read()).hexdigest())
                case ["sleep"]:
                    container.log("asleep")
                    container.sleep(60)
                case ["quit"]:
                    sys.exit(4)
                case ["kill"]:
                    container.exit(3)
                case _:
                    raise KeyError(process.command[0])
            return None

    cluster.apply(pod("p", restartPolicy="Never"))
    cluster.settle()
    return cluster


def test_a_handler_answers_with_its_output_and_its_code(shell):
    assert shell.exec("p", ["name"]) == ExecResult("app\n", "", 0)
    assert shell.exec("p", ["fail", "7"]) == ExecResult("", "no\n", 7)
    assert shell.exec("p", ["quit"]).code == 4
    assert shell.exec("p", ["cat"]).stdout == ""
    assert shell.exec("p", ["cat"], stdin="é" * 10**6).stdout == "é" * 10**6
    assert shell.exec("p", ["name"], stdin=LARGE * 8).stdout == "app\n"  # Nothing reads it.


def test_each_container_has_its_own_handler(shell):
    shell.apply(pod("two", containers=[{"name": name, "image": "app:1"} for name in "ab"]))
    assert shell.exec("two", ["name"], container="b").stdout == "b\n"
    with pytest.raises(ApiError, match="one of: a, b"):
        shell.exec("two", ["name"])


def test_a_handler_can_end_its_container(shell):
    shell.exec("p", ["kill"])
    assert shell.get("pod", "p")["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 3
    with pytest.raises(ApiError, match="is not running"):
        shell.exec("p", ["name"])


def test_a_command_follows_the_clock_and_dies_with_its_container(shell):
    with pytest.raises(TimeoutError, match="call `advance`"):
        shell.exec("p", ["sleep"], timeout=0.1)

    def has_begun(times):
        while shell.logs("p").count("asleep") < times:
            pass

    with ThreadPoolExecutor() as pool:
        ends = pool.submit(shell.exec, "p", ["sleep"])
        has_begun(2)
        shell.advance(seconds=60)
        assert ends.result().code == 0
        is_killed = pool.submit(shell.exec, "p", ["sleep"])
        has_begun(3)
        shell.delete("pod", "p")
        assert is_killed.result().code == 137


def test_an_exception_in_a_handler_reaches_the_test_each_time(shell):
    for _ in range(2):
        with pytest.raises(KeyError, match="nonsense") as raised:
            shell.exec("p", ["nonsense"])
        assert raised.traceback[-1].name == "run"
    assert shell.exec("p", ["name"]).code == 0


def test_a_container_with_no_handler_says_how_to_add_one(cluster):
    cluster.simulate("silent:1")(lambda _: None)
    cluster.apply([pod("plain"), pod("silent", image="silent:1")])
    for name in ("plain", "silent"):
        with pytest.raises(ApiError, match=r"@cluster.simulate.*@container.on_exec"):
            cluster.exec(name, ["ls"])
    with pytest.raises(TypeError, match="list of words"):
        cluster.exec("plain", "ls /")


@pytest.mark.waits
def test_a_handler_that_blocks_holds_nothing_up():
    has_begun, may_end = threading.Event(), threading.Event()
    with Cluster(virtual_time=True) as cluster, ThreadPoolExecutor() as pool:
        cluster.simulate("app:1")(lambda c: c.on_exec(lambda _: has_begun.set() or may_end.wait() + 1) and None)
        cluster.apply(pod("p"))
        result = pool.submit(cluster.exec, "p", ["wait"])
        has_begun.wait()
        cluster.advance(minutes=1)
        may_end.set()
        assert result.result().code == 2


async def test_an_async_handler_in_real_time():
    async with AsyncCluster() as cluster:

        @cluster.simulate("app:1")
        async def program(container):
            @container.on_exec
            async def upper(process):
                await container.sleep(0.01)
                async for line in process.stdin:
                    process.stdout.write(line.upper())
                return 2

        await cluster.apply(pod("p"))
        results = await asyncio.gather(*(cluster.exec("p", ["x"], stdin=f"a\n{n}") for n in range(3)))
        assert results == [ExecResult(f"A\n{n}", "", 2) for n in range(3)]


def test_a_plain_program_can_have_an_async_handler_and_be_steered_by_the_test():
    with Cluster(virtual_time="auto", seed=1, apply=pod("p")) as cluster:
        containers = []

        @cluster.simulate("app:1")
        def program(container):
            containers.append(container)

            @container.on_exec
            async def run(_):
                await container.sleep(5)
                return 5

        assert cluster.exec("p", ["x"]).code == 5
        containers[0].ready(False)
        assert not cluster.get("pod", "p")["status"]["containerStatuses"][0]["ready"]


def test_the_official_client_gets_there(shell):
    from kubernetes import client, config  # At the top, every worker would pay for it.
    from kubernetes.stream import stream

    with config.new_client_from_config(str(shell.kubeconfig)) as api:

        def run(*command, stdin=""):
            execute = client.CoreV1Api(api).connect_get_namespaced_pod_exec
            wanted = {"stdin": bool(stdin), "stdout": True, "stderr": True}
            session = stream(execute, "p", "default", command=list(command), _preload_content=False, **wanted)
            session.write_stdin(stdin)
            session.run_forever(30)
            session.sock.shutdown()
            return session.read_stdout(), session.read_stderr(), session.returncode

        assert run("name") == ("app\n", "", 0)
        assert run("line", stdin="hello\n") == ("", "False hello\n", 0)
        assert run("fail", "9") == ("", "no\n", 9)


@both_protocols
def test_kubectl_execs(shell, run_kubectl, spdy):
    failed = run_kubectl("exec", "p", "--", "fail", "7", spdy=spdy)
    assert (failed.returncode, failed.stderr.splitlines()[0]) == (7, b"no")
    assert run_kubectl("exec", "p", "--", "large", spdy=spdy).stdout == LARGE
    summed = run_kubectl("exec", "-i", "p", "--", "sum", input=LARGE, spdy=spdy)
    assert summed.stdout.decode() == hashlib.sha256(LARGE).hexdigest()

    ours, theirs = pty.openpty()
    os.write(ours, b"typed\n")
    assert run_kubectl("exec", "-it", "p", "--", "line", stdin=theirs, spdy=spdy).stdout == b"True typed\r\n"
    os.close(ours), os.close(theirs)


@both_protocols
def test_kubectl_attaches(cluster, run_kubectl, spdy):
    @cluster.simulate("app:1")
    def shout(container):
        container.log("before")
        for line in container.stdin:
            container.log(line.decode().upper())

    main = {"name": "app", "image": "app:1", "stdin": True, "stdinOnce": True}
    cluster.apply(pod("p", containers=[main], restartPolicy="Never"))
    cluster.settle()
    assert run_kubectl("attach", "-qi", "p", input=b"a\nb\n", spdy=spdy).stdout == b"A\nB\n"
    assert cluster.get("pod", "p")["status"]["phase"] == "Succeeded"
