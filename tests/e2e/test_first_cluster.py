"""Real kubectl drives real containers, through a crash, a stop and a teardown."""

import json

from tests.e2e.machine import until
from tests.e2e.namespace import container


def pods(machine):
    listed = json.loads(machine.kubectl("get", "pods", "--output=json"))["items"]
    return {pod["metadata"]["name"]: pod for pod in listed}


def containers(machine):
    return {name: pod["status"]["containerStatuses"] for name, pod in pods(machine).items()}


def test_a_deployment_lives_through_a_crash_a_stop_and_a_down(machine):
    untouched = machine.traces()
    machine.up()
    for tag in ("hello:1", "hello:2"):
        machine.run("wherry", "image", "pack", "examples/hello/image", "--busybox", "--tag", tag)
    assert "docker.io/library/hello:2" in machine.run("wherry", "image", "list")

    machine.kubectl("apply", "-f", "examples/hello/hello.yaml")
    machine.kubectl("rollout", "status", "deployment/hello")
    [(name, pod)] = pods(machine).items()
    shown = machine.run("python", "examples/hello/deploy.py", machine.data / "kubeconfig")
    assert f"Hello from {name}, a real container on wherry." in shown
    assert machine.kubectl("exec", name, "--", "id", "-u") == "65534\n"
    machine.attempt("busybox", "wget", "-qO-", f"http://{pod['status']['podIP']}:8080/nothing")
    until(lambda: "response:404" in machine.kubectl("logs", name))

    machine.kubectl("scale", "deployment/hello", "--replicas=2")
    machine.kubectl("set", "image", "deployment/hello", "web=hello:2")
    machine.kubectl("rollout", "status", "deployment/hello")
    until(lambda: [pod["spec"]["containers"][0]["image"] for pod in pods(machine).values()] == ["hello:2"] * 2)

    before = containers(machine)
    for how in ("KILL", "TERM"):
        machine.stop_wherry(how)
        machine.up()
        for name in before:
            until(lambda name=name: machine.attempt("kubectl", "exec", name, "--", "true").returncode == 0)
        assert containers(machine) == before

    uids = [pod["metadata"]["uid"] for pod in pods(machine).values()]
    assert all(map(machine.traces_of, uids))
    machine.kubectl("delete", "deployment/hello")
    until(lambda: not pods(machine) and not any(map(machine.traces_of, uids)))

    port = {"spec": {"containers": [{"name": "web", "image": "hello:1", "command": ["sleep", "1000"]}]}}
    port["spec"]["terminationGracePeriodSeconds"] = 1
    port["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 8080}]
    machine.kubectl("run", "web", "--image=hello:1", f"--overrides={json.dumps(port)}")
    machine.kubectl("wait", "--for=condition=Ready", "pod/web")
    machine.stop_wherry("KILL")
    machine.run("wherry", "down")
    until(lambda: machine.traces() == untouched)

    machine.up()
    until(lambda: containers(machine)["web"][0]["restartCount"] == 1 and containers(machine)["web"][0]["ready"])
    machine.run("wherry", "reset", "--yes")
    until(lambda: machine.traces() == untouched)
    assert sorted(path.name for path in machine.data.iterdir()) == ["backups", "wherry.json"]


def test_wherry_may_be_killed_while_pods_start_and_while_they_stop(machine):
    machine.up()
    machine.load_busybox()
    before = machine.traces()
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "once-"}}
    pod["spec"] = {"containers": [container()], "restartPolicy": "Never"}

    machine.kubectl("create", "-f", "-", stdin=json.dumps(pod) * 4)
    until(lambda: any(machine.layout.pods.glob("*/containers/main")))
    machine.stop_wherry("KILL")
    machine.up()
    machine.kubectl("wait", "--for=condition=Ready", "pods", "--all", "--timeout=80s")

    machine.kubectl("delete", "pods", "--all", "--wait=false")
    machine.stop_wherry("KILL")
    machine.up()
    until(lambda: not pods(machine) and not any(machine.layout.pods.iterdir()))
    after = machine.traces()
    assert (after["mounts"], after["links"]) == (before["mounts"], before["links"])
    assert not list(machine.layout.directory.glob("addresses/*/10.*"))
