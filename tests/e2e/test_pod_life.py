"""A pod's life, with real containers."""

import json

from tests.e2e.machine import IMAGE, until
from tests.e2e.space import SLEEP, condition, container, mount, shell

FAST = {"periodSeconds": 1, "failureThreshold": 1, "timeoutSeconds": 20}


def test_containers_start_and_stop_in_order(space, tmp_path):
    def noting(name, script, **fields):
        return container(f"echo {name} >>/notes/order; {script}", name, volumeMounts=[mount("notes")], **fields)

    def lasting(name, **fields):
        return noting(
            name, f"trap 'echo {name} ends >>/notes/order; exit' TERM; touch /up; sleep 1000 & wait", **fields
        )

    up = "until [ -e /up ]; do sleep 0.05; done"
    sidecar = {"restartPolicy": "Always", "lifecycle": {"postStart": shell(up)}}
    hooks = {"postStart": shell(up), "preStop": shell("echo preStop >>/notes/order")}
    space.start(
        lasting("main", lifecycle=hooks),
        initContainers=[lasting("first", **sidecar), noting("init", "true"), lasting("second", **sidecar)],
        volumes=[{"name": "notes", "hostPath": {"path": str(tmp_path)}}],
    )
    space.ready()
    space.delete()
    started, stopped = ["first", "init", "second", "main"], ["preStop", "main ends", "second ends", "first ends"]
    assert (tmp_path / "order").read_text().splitlines() == started + stopped


def test_a_failed_init_container_fails_a_pod_that_never_restarts(space):
    space.start(initContainers=[container("echo why >/dev/termination-log; exit 3", "init")], restartPolicy="Never")
    pod = space.finished()
    end = pod["status"]["initContainerStatuses"][0]["state"]["terminated"]
    assert (pod["status"]["phase"], end["exitCode"], end["reason"], end["message"]) == ("Failed", 3, "Error", "why\n")
    assert space.main()["state"] == {"waiting": {"reason": "PodInitializing"}}


def test_a_crashing_container_is_restarted_once_and_then_held_back(space):
    space.start(container("echo oops; exit 1", terminationMessagePolicy="FallbackToLogsOnError"))
    space.waits("CrashLoopBackOff")
    assert space.main()["restartCount"] >= 1
    assert space.main()["lastState"]["terminated"]["message"] == "oops\n"
    assert space.logs(query="previous=true") == "oops\n"


def test_a_command_that_does_not_exist_is_a_start_error(space):
    space.start({"name": "main", "image": IMAGE, "command": ["nothing"]}, restartPolicy="Never")
    assert space.finished()["status"]["phase"] == "Failed"
    assert space.main()["state"]["terminated"]["reason"] == "StartError"


def test_a_command_that_never_starts_ends_up_backing_off(space):
    space.start(container(command=["/absent"]))

    space.waits("CrashLoopBackOff")
    assert space.main()["lastState"]["terminated"]["startedAt"] == "1970-01-01T00:00:00Z"


def test_probes_decide_readiness_and_life(space):
    serve = f"httpd -p 80 -h /tmp; touch /tmp/alive; {SLEEP}"
    probes = {
        "startupProbe": {"tcpSocket": {"port": 80}, **FAST, "failureThreshold": 60},
        "readinessProbe": {"httpGet": {"port": "web", "path": "/ready"}, **FAST},
        "livenessProbe": {**shell("test -e /tmp/alive"), **FAST},
    }
    space.start(container(serve, ports=[{"name": "web", "containerPort": 80}], **probes))
    assert space.event("Unhealthy")
    until(lambda: space.main()["started"])
    assert not space.main()["ready"]
    space.kubectl("exec", "pod", "--", "touch", "/tmp/ready")
    space.ready()
    space.machine.attempt("kubectl", "-n", space.name, "exec", "pod", "--", "rm", "/tmp/alive")
    until(lambda: space.main()["restartCount"] == 1)
    assert "liveness" in space.event("Killing")


def test_a_failed_post_start_hook_ends_the_container(space):
    space.start(
        container(lifecycle={"postStart": shell("echo no; exit 1")}),
        restartPolicy="Never",
        terminationGracePeriodSeconds=1,
    )
    space.finished()
    assert space.event("FailedPostStartHook") == "PostStartHook failed: no\n"


def test_a_pod_whose_hook_hangs_delays_no_other_and_can_be_deleted(space):
    space.start(container(lifecycle={"postStart": shell("sleep 1000")}), name="stuck", terminationGracePeriodSeconds=1)
    space.event("Started")
    assert space.output(container("echo done")) == ["done"]
    space.waits("ContainerCreating", "stuck")
    space.delete("stuck")


def test_the_environment_comes_from_every_source(space):
    space.create("configmaps", "settings", data={"MODE": "fast"})
    address = space.create("services", "my-db", spec={"ports": [{"port": 5432}]})["spec"]["clusterIP"]
    variables = [
        {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "late", "key": "key"}}},
        {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
        {"name": "MEBIBYTES", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1Mi"}}},
        {"name": "MIX", "value": "$(APP_MODE) $(KEY) $$(KEY) $(NONE)"},
    ]
    main = container("env", env=variables, envFrom=[{"prefix": "APP_", "configMapRef": {"name": "settings"}}])
    space.start(main | {"resources": {"limits": {"memory": "64Mi"}}}, restartPolicy="Never")
    assert space.waits("CreateContainerConfigError")["message"] == 'secret "late" not found'
    space.create("secrets", "late", stringData={"key": "sesame"})
    ip = space.finished()["status"]["podIP"]
    wanted = {f"IP={ip}", "MEBIBYTES=64", "MIX=fast sesame $(KEY) $(NONE)", f"MY_DB_PORT=tcp://{address}:5432"}
    assert wanted <= set(space.logs().splitlines())


def test_a_pod_knows_its_names_and_its_resolver(space):
    lines = space.output(
        container("hostname; hostname -f; cat /etc/hosts /etc/resolv.conf"),
        hostname="db",
        subdomain="all",
        hostAliases=[{"ip": "192.0.2.7", "hostnames": ["far"]}],
        dnsConfig={"options": [{"name": "ndots", "value": "2"}]},
    )
    assert lines[:2] == ["db", f"db.all.{space.name}.svc.cluster.local"]
    assert {"192.0.2.7\tfar", "nameserver 10.96.0.10", "options ndots:2"} <= set(lines)


def test_a_static_pod_has_a_mirror_that_comes_back(space):
    file = space.machine.folder / "static" / "pod.yaml"
    metadata = {"name": "own", "namespace": space.name}
    file.write_text(json.dumps({"kind": "Pod", "metadata": metadata, "spec": {"containers": [container()]}}))
    first, running = space.ready("own-ship"), space.main("own-ship")["containerID"]
    space.api("DELETE", f"{space.root}/pods/own-ship")
    until(lambda: space.pod("own-ship")["metadata"]["uid"] != first["metadata"]["uid"])
    assert until(lambda: space.main("own-ship")["containerID"]) == running
    file.unlink()
    until(lambda: not space.names())


def test_a_runtime_class_chooses_the_handler(space):
    space.api("POST", "/apis/node.k8s.io/v1/runtimeclasses", {"metadata": {"name": space.name}, "handler": "second"})
    space.start(runtimeClassName=space.name)
    running = space.ready()["status"]["containerStatuses"][0]["containerID"].removeprefix("containerd://")
    assert (space.machine.layout.containerd / "state/handlers/second/k8s.io" / running).exists()


def test_no_pod_is_lost_when_containerd_dies(space):
    space.start()
    space.ready()
    before = space.main()
    space.machine.run("sh", "-c", "kill -KILL $(busybox pidof containerd)")
    assert space.output(container("echo back"), name="next") == ["back"]
    assert space.main() == before


def test_a_pod_whose_sandbox_dies_gets_a_new_one(space):
    space.start(initContainers=[container("true", "init")])
    uid = space.ready()["metadata"]["uid"]
    sandbox = f"for p in $(busybox pidof pause); do grep -q {uid} /proc/$p/cgroup && kill -KILL $p; done; true"
    space.machine.run("sh", "-c", sandbox)
    until(lambda: space.main()["restartCount"] == 1 and space.main()["ready"])
    assert space.pod()["status"]["initContainerStatuses"][0]["restartCount"] == 1
    assert condition(space.pod(), "Initialized")["status"] == "True"


def test_a_pod_stays_ready_while_its_container_gets_a_new_image(space):
    space.machine.pack_busybox("busybox:2")
    space.start()
    since = space.ready()["metadata"]["resourceVersion"]

    space.patch("pods/pod", {"spec": {"containers": [{"name": "main", "image": "busybox:2"}]}})
    until(lambda: space.main()["restartCount"] == 1)

    _, seen = space.api.exchange("GET", f"{space.root}/pods?watch=1&resourceVersion={since}&timeoutSeconds=1")
    assert ('"restartCount":1' in seen, '"ready":false' in seen) == (True, False)


def test_a_container_whose_turn_never_came_is_still_waiting_when_its_pod_ends(space):
    space.start(initContainers=[container(name="first")], activeDeadlineSeconds=2)

    assert space.finished()["status"]["reason"] == "DeadlineExceeded"
    assert space.main()["state"] == {"waiting": {"reason": "PodInitializing"}}
