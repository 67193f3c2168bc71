"""The three common Python clients. Each runs in a process of its own, as their threads and warnings are not ours."""

import json
import os
import subprocess
import sys

import pytest

from tests.builders import deployment
from wherry.api.level import ApiLevel

KUBERNETES = """
from kubernetes import client, config, dynamic, watch
config.load_kube_config()
apps, core = client.AppsV1Api(), client.CoreV1Api()
apps.create_namespaced_deployment("default", WEB)
apps.patch_namespaced_deployment_scale("web", "default", {"spec": {"replicas": 2}})
for event in watch.Watch().stream(apps.list_namespaced_deployment, "default"):
    if event["object"].status.ready_replicas == 2:
        break
assert client.VersionApi().get_code().minor == MINOR
assert len(core.list_node().items) == len(dynamic.DynamicClient(client.ApiClient()).resources.get(api_version="v1", kind="Node").get().items)
try:
    core.read_namespaced_pod("absent", "default")
except client.ApiException as error:
    print(error.status, *{pod.status.phase for pod in core.list_namespaced_pod("default").items})
apps.delete_namespaced_deployment("web", "default")
"""  # noqa: E501
KR8S = """
import kr8s
from kr8s.objects import Deployment
web = Deployment(WEB)
web.create()
web.wait("condition=Available")  # kr8s cannot wait on a field that is not there yet.
web.scale(2)
web.wait("jsonpath='{.status.readyReplicas}'=2")
web.label({"a": "b"})
try:
    Deployment.get("absent", timeout=0.1)
except kr8s.NotFoundError:
    print(404, *{pod.status.phase for pod in kr8s.get("po", label_selector={"app": "web"})})
web.delete()
"""
LIGHTKUBE = """
from lightkube import ApiError, Client
from lightkube.resources.apps_v1 import Deployment
from lightkube.resources.core_v1 import Pod
client = Client(field_manager="test")
client.apply(Deployment.from_dict(WEB))
client.patch(Deployment.Scale, "web", {"spec": {"replicas": 2}})
for _, web in client.watch(Deployment):
    if web.status.readyReplicas == 2:
        break
try:
    client.get(Pod, "absent")
except ApiError as error:
    print(error.status.code, *{pod.status.phase for pod in client.list(Pod, labels={"app": "web"}, chunk_size=1)})
client.delete(Deployment, "web")
"""


@pytest.mark.parametrize("script", [KUBERNETES, KR8S, LIGHTKUBE], ids=["kubernetes", "kr8s", "lightkube"])
def test_create_scale_watch_list_and_delete(cluster, script, tmp_path):
    environment = os.environ | {"KUBECONFIG": str(cluster.kubeconfig), "TMPDIR": str(tmp_path)}
    source = f"WEB = {json.dumps(deployment('web'))}\nMINOR = '{ApiLevel.of().minor}'\n{script}"

    assert subprocess.check_output([sys.executable, "-c", source], env=environment, timeout=120) == b"404 Running\n"
    cluster.settle()
    assert cluster.list("pods") == []
