"""The ports, probes, hooks and files of a simulated container."""

import asyncio
import base64
import json
import socket
import ssl
import sys
import urllib.request

import pytest

from tests.builders import claim, condition, config_map, deployment, mounting, pod, resource, service
from wherry import ApiError, Cluster
from wherry.pki import tls
from wherry.pki.keyring import Keyring

ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


def serving(cluster, server, port=80, image="app:*"):
    cluster.simulate(image)(lambda container: container.serve(port, to=server.port))


def pod_with(name="p", volumes=(), restart="Always", **container):
    containers = [{"name": "app", "image": "app:1", **container}]
    return pod(name, {"app": "web"}, containers=containers, volumes=list(volumes), restartPolicy=restart)


def status(cluster, name="p"):
    return cluster.get("pod", name)["status"]["containerStatuses"][0]


def echoed(connection, data=b"ping"):
    connection.sendall(data)
    try:
        return connection.recv(len(data), socket.MSG_WAITALL)
    except ConnectionResetError:
        return b""


def test_connect_leads_to_the_ready_pods_of_a_service(cluster, local_server):
    servers = {name: local_server(lambda *_, name=name: (200, name.encode())) for name in ("a", "b", "unready")}

    @cluster.simulate("app:1")
    def web(container):
        name = container.pod["metadata"]["name"]
        container.serve(8080, to=("127.0.0.1", servers[name].port))
        container.ready(name != "unready")

    cluster.apply(service("web", ports=[{"name": "http", "port": 80, "targetPort": 8080}]))
    address = cluster.connect("default/web", 80)
    with socket.create_connection(address) as too_early:
        assert too_early.recv(1) == b""

    cluster.apply([pod(name, {"app": "web"}) for name in servers])
    assert cluster.connect("default/web", "http") == address
    assert {urllib.request.urlopen(f"http://{address}").read() for _ in range(4)} == {b"a", b"b"}
    with pytest.raises(ValueError, match=r"no TCP port 81. It has: 80 \(http\)"):
        cluster.connect("default/web", 81)
    with pytest.raises(ApiError, match="not found"):
        cluster.connect("default/other", 80)


def test_a_connection_breaks_with_its_container_and_a_restore_brings_that_back(cluster, local_server):
    serving(cluster, local_server())
    cluster.apply([service("web"), pod_with()])
    address, before = cluster.connect("default/web", 80), cluster.snapshot()
    for end in (lambda: cluster.delete("pod", "p"), cluster.node(cluster.get("pod", "p")["spec"]["nodeName"]).stop):
        with socket.create_connection(address) as connection:
            assert echoed(connection) == b"ping"
            end()
            cluster.settle()
            assert connection.recv(1) == b""
        cluster.restore(before)


@pytest.mark.parametrize("to", [("192.0.2.1", 80), "example.com:80", ("0.0.0.0", 80), 0, 70000, True, None])
def test_to_takes_loopback_only(cluster, to):
    cluster.simulate("app:1")(lambda container: container.serve(80, to=to))
    with pytest.raises(ValueError, match="loopback only"):
        (cluster.apply(pod("p")), cluster.settle())


def test_the_official_client_reaches_a_port_by_proxy_and_by_port_forward(cluster, local_server):
    from kubernetes import client, config  # At the top, every worker would pay for it.
    from kubernetes.stream import portforward

    serving(cluster, local_server(lambda path, _: (200, path.encode())))
    cluster.apply([service("web"), pod_with()])
    cluster.settle()
    with config.new_client_from_config(str(cluster.kubeconfig)) as api:
        core = client.CoreV1Api(api)
        assert core.connect_get_namespaced_pod_proxy_with_path("p", "default", "one") == "/one"
        assert core.connect_get_namespaced_service_proxy_with_path("web:80", "default", "two") == "/two"
        forward = portforward(core.connect_get_namespaced_pod_portforward, "p", "default", ports="80,81")
        forward.socket(80).sendall(b"GET /three HTTP/1.0\r\n\r\n")
        assert forward.socket(80).recv(999, socket.MSG_WAITALL).endswith(b"/three")
        assert "connection refused" in forward.error(81)
        forward.close()
        forward.websocket.shutdown()


@pytest.mark.filterwarnings("ignore:Kubernetes version", "ignore:.asyncio.iscoroutinefunction. is deprecated")
@pytest.mark.filterwarnings("ignore:Implicitly cleaning up <_TemporaryFileWrapper")  # kr8s closes none of its own.
async def test_kr8s_takes_a_large_reply_through_a_port_forward(cluster, local_server):
    import kr8s.asyncio

    serving(cluster, local_server(lambda *_: (200, bytes(10**6))))
    cluster.apply(pod_with())
    cluster.settle()
    found = await kr8s.asyncio.objects.Pod.get("p", api=await kr8s.asyncio.api(kubeconfig=str(cluster.kubeconfig)))
    async with found.portforward(80, local_port="auto") as port:
        with await asyncio.to_thread(urllib.request.urlopen, f"http://127.0.0.1:{port}") as reply:
            assert await asyncio.to_thread(reply.read) == bytes(10**6)


@pytest.mark.parametrize("spdy", [False, True], ids=["websocket", "spdy"])
def test_kubectl_forwards_a_port(cluster, local_server, run_kubectl, spdy):
    serving(cluster, local_server())
    cluster.apply([service("web"), pod_with()])
    cluster.settle()
    with run_kubectl("port-forward", "service/web", ":80", spdy=spdy, start=True) as forward:
        try:
            port = int(forward.stdout.readline().split()[2].split(b":")[1])
            for _ in range(3):
                with socket.create_connection(("127.0.0.1", port)) as connection:
                    assert echoed(connection, b"x" * 100_000) == b"x" * 100_000
        finally:
            forward.kill()


def test_webhooks_and_aggregation_reach_a_pod(cluster, local_server):
    def answer(path, body):
        if path.startswith("/apis/"):
            return 200, json.dumps(
                {"kind": "APIResourceList", "groupVersion": "a.example/v1", "resources": []}
            ).encode()
        review = json.loads(body)
        refusal = {"uid": review["request"]["uid"], "allowed": False, "status": {"message": "not today"}}
        return 200, json.dumps(review | {"response": refusal}).encode()

    authority = Keyring().authority()
    issued = authority.for_server("web", ["web.default.svc"])
    serving(cluster, local_server(answer, tls.for_server(issued.certificate, issued.key)), 443)
    reach = {
        "service": {"namespace": "default", "name": "web"},
        "caBundle": base64.b64encode(authority.certificate).decode(),
    }
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}
    hook = {"name": "a.b.example", "clientConfig": reach, "rules": [rule], "sideEffects": "None"}
    hooks = [hook | {"admissionReviewVersions": ["v1"]}]
    api = reach | {"group": "a.example", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    cluster.apply([service("web", 443), pod_with()])
    cluster.apply(resource("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "v", webhooks=hooks))
    cluster.apply(resource("apiregistration.k8s.io/v1", "APIService", "v1.a.example", spec=api))

    with pytest.raises(ApiError, match="not today"):
        cluster.apply(config_map("c"))
    assert condition(cluster.get("apiservice", "v1.a.example"), "Available")["status"] == "True"


def test_probes_decide_readiness_and_restarts(cluster, local_server):
    codes = {"/ready": 503, "/live": 200}
    serving(cluster, local_server(lambda path, _: (codes[path], b"")))
    probes = {f"{kind}Probe": {"httpGet": {"port": 80, "path": path}, "timeoutSeconds": 30}
              for kind, path in (("readiness", "/ready"), ("liveness", "/live"))}  # fmt: skip
    cluster.apply(pod_with(**probes))
    assert not status(cluster)["ready"]

    codes["/ready"] = 200
    cluster.advance(seconds=10)
    assert status(cluster)["ready"]

    codes["/live"] = 500
    cluster.advance(seconds=30)
    assert status(cluster)["restartCount"] == 1
    messages = [event["message"] for event in cluster.list("events", fields="reason=Unhealthy")]
    assert "Liveness probe failed: HTTP probe failed with statuscode: 500" in messages


def test_a_probe_is_run_only_if_the_container_answers_its_kind(cluster, local_server):
    serving(cluster, local_server())
    cluster.apply(pod_with("open", readinessProbe={"tcpSocket": {"port": 80}, "timeoutSeconds": 30}))
    cluster.apply(pod_with("closed", readinessProbe={"tcpSocket": {"port": 81}}))
    cluster.apply(pod_with("no-handler", readinessProbe={"exec": {"command": ["false"]}}))
    cluster.apply(pod_with("no-program", image="other:1", readinessProbe={"tcpSocket": {"port": 81}}))
    ready = [status(cluster, name)["ready"] for name in ("open", "closed", "no-handler", "no-program")]
    assert ready == [True, False, True, True]


def test_exec_probes_and_hooks_go_to_the_handler(cluster):
    commands = []

    @cluster.simulate("app:1")
    def program(container):
        @container.on_exec
        def run(process):
            commands.append(process.command[0])
            container.sleep({"stop": 5, "slow": 99}.get(process.command[0], 0))

        container.sleep(10**6)

    hooks = {"postStart": {"exec": {"command": ["start"]}}, "preStop": {"exec": {"command": ["stop"]}}}
    cluster.apply(pod_with(lifecycle=hooks, readinessProbe={"exec": {"command": ["check"]}, "timeoutSeconds": 30}))
    assert status(cluster)["ready"]
    cluster.delete("pod", "p")
    cluster.advance(seconds=4)
    assert "running" in status(cluster)["state"]
    cluster.advance(seconds=1)
    assert (cluster.list("pods"), commands) == ([], ["start", "check", "stop"])

    cluster.apply(pod_with(readinessProbe={"exec": {"command": ["slow"]}}))
    cluster.advance(seconds=1)
    assert "timed out after 1s" in cluster.list("events", fields="reason=Unhealthy")[0]["message"]


def test_a_program_calls_the_api_with_its_token_even_a_year_later():
    with Cluster(virtual_time=True) as cluster:

        @cluster.simulate("app:1")
        def who_am_i(container):
            container.sleep(400 * 86400)
            trust = ssl.create_default_context(cadata=container.files[f"{ACCOUNT}/ca.crt"])
            server = f"https://{container.env['KUBERNETES_SERVICE_HOST']}:{container.env['KUBERNETES_SERVICE_PORT']}"
            headers = {
                "Authorization": f"Bearer {container.files[f'{ACCOUNT}/token']}",
                "Content-Type": "application/json",
            }
            request = urllib.request.Request(
                f"{server}/apis/authentication.k8s.io/v1/selfsubjectreviews", b"{}", headers
            )
            with urllib.request.urlopen(request, context=trust) as reply:
                container.log(json.load(reply)["status"]["userInfo"]["username"], container.env["HOSTNAME"])

        cluster.apply(pod("p"))
        cluster.advance(days=400)
        assert cluster.logs("p") == "system:serviceaccount:default:default p\n"


def test_a_termination_message_comes_from_its_file_or_the_log(cluster):
    @cluster.simulate("app:1")
    def fails(container):
        container.log("last words")
        if container.args:
            container.files["/dev/termination-log"] = container.args[0]
        return 1

    cluster.apply(
        pod_with("file", restart="Never", args=["out of disk"], securityContext={"readOnlyRootFilesystem": True})
    )
    cluster.apply(pod_with("log", restart="Never", terminationMessagePolicy="FallbackToLogsOnError"))
    messages = [status(cluster, name)["state"]["terminated"]["message"] for name in ("file", "log")]
    assert messages == ["out of disk", "last words\n"]


def test_files_last_as_long_as_their_volume(cluster):
    @cluster.simulate("app:1")
    def counts(container):
        for path in ("/own", "/scratch/n", "/data/n"):
            container.files[path] = container.files.get(path, "") + "x"
        container.log(*(text for path, text in container.files.items() if not path.startswith(ACCOUNT)))
        container.on_exec(lambda _: container.exit(1))

    mounts = [{"name": "data", "mountPath": "/data"}, {"name": "scratch", "mountPath": "/scratch", "subPath": "a"}]
    made = pod_with(volumes=[*mounting("data"), {"name": "scratch", "emptyDir": {}}], volumeMounts=mounts)
    cluster.apply([claim("data"), made])
    first = cluster.snapshot()
    cluster.exec("p", ["crash"])
    assert cluster.logs("p") == "x xx xx\n"

    cluster.delete("pod", "p")
    cluster.apply(made)
    assert cluster.logs("p") == "x xxx x\n"

    cluster.delete("pod", "p")
    cluster.delete("pvc", "data")
    cluster.apply([claim("data"), made])
    assert cluster.logs("p") == "x x x\n"

    cluster.restore(first)  # The program begins again, on the files of that moment.
    assert cluster.logs("p") == "x xx xx\n"


def test_containers_share_a_volume_and_cannot_write_to_a_config_map(cluster):
    @cluster.simulate("app:1")
    def program(container):
        if container.name == "init":
            container.files["/shared/vars"] = "MODE='fast'"
        else:
            container.log(container.env["MODE"], container.files["/shared/vars"])
            container.files["/etc/app/new"] = ""

    mounts = [{"name": "shared", "mountPath": "/shared"}, {"name": "config", "mountPath": "/etc/app"}]
    volumes = [{"name": "shared", "emptyDir": {}}, {"name": "config", "configMap": {"name": "app"}}]
    mode = {"name": "MODE", "valueFrom": {"fileKeyRef": {"volumeName": "shared", "path": "vars", "key": "MODE"}}}
    made = pod_with(volumes=volumes, volumeMounts=mounts, env=[mode], restart="Never")
    made["spec"]["initContainers"] = [{"name": "init", "image": "app:1", "volumeMounts": mounts}]
    with pytest.raises(OSError, match="Read-only file system"):
        (cluster.apply([config_map("app"), made]), cluster.settle())
    assert cluster.logs("p").startswith("fast MODE='fast'\n")


OPERATOR = """
import asyncio, socket, sys

def ask(host, port=80):
    try:
        with socket.create_connection((host, port)) as connection:
            connection.sendall(b"hi")
            return connection.recv(2).decode()
    except OSError as error:
        return type(error).__name__

async def main():
    reader, writer = await asyncio.open_connection("web.default.svc", 80)
    writer.write(b"hi")
    print((await reader.read(2)).decode(), *map(ask, sys.argv[1:]), ask("web", 81))
    await asyncio.Event().wait()

asyncio.run(main())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="`run` needs Linux")
def test_a_python_operator_reaches_services_and_pods_by_name(cluster, local_server):
    serving(cluster, local_server())
    peers = service("peers", clusterIP="None", selector={"app": "web"})
    cluster.apply([service("web"), service("empty"), peers, deployment("web", kind="StatefulSet", serviceName="peers")])
    address = cluster.get("pod", "web-0")["status"]["podIP"]
    hosts = ["web", "web.default.svc.cluster.local", "web-0.peers", address, "empty", "web-1.peers.default.svc"]

    operator = cluster.run([sys.executable, "-c", OPERATOR, *hosts])

    assert operator.output == "hi hi hi hi hi ConnectionRefusedError gaierror ConnectionRefusedError\n"
