import json
import subprocess

import pytest

from tests.builders import config_map, definition, deployment, widget


@pytest.mark.parametrize("way", ["", "--server-side"])
def test_apply_adds_changes_and_removes(cluster, run, way):
    web = deployment("web", 2)
    containers = web["spec"]["template"]["spec"]["containers"]
    containers.append({"name": "extra", "image": "extra:1"})
    run(f"kubectl apply {way} -f -", input=json.dumps(web))
    run("kubectl set env deployment/web -c app KEPT=1")

    containers[:] = [{"name": "app", "image": "app:2"}]
    assert "+      - env:" not in (changes := run(f"kubectl diff {way} -f -", input=json.dumps(web), status=1))
    assert "+        image: app:2" in changes
    run(f"kubectl apply {way} -f -", input=json.dumps(web))

    assert "successfully rolled out" in run("kubectl rollout status deployment/web")
    cluster.settle()  # A status that still changes would show as a difference.
    run(f"kubectl diff {way} -f -", input=json.dumps(web))
    (container,) = cluster.get("deployment", "web")["spec"]["template"]["spec"]["containers"]
    assert (container["image"], container["env"]) == ("app:2", [{"name": "KEPT", "value": "1"}])


def test_client_side_apply_is_upgraded_without_conflict(cluster, run):
    run("kubectl apply -f -", input=json.dumps(config_map("m", {"a": "1", "b": "1"})))
    run("kubectl apply --server-side -f -", input=json.dumps(config_map("m", {"a": "2"})))

    assert cluster.get("cm", "m")["data"] == {"a": "2"}


def test_force_replaces_what_cannot_change(cluster, run):
    web = deployment("web")
    run("kubectl apply -f -", input=json.dumps(web))
    before = cluster.get("deploy", "web")["metadata"]["uid"]
    web["spec"]["selector"]["matchLabels"]["app"] = "other"

    assert "field is immutable" in run("kubectl apply -f -", input=json.dumps(web), status=1)
    run("kubectl apply --force -f -", input=json.dumps(web))
    assert cluster.get("deploy", "web")["metadata"]["uid"] != before


def test_a_misspelt_field_is_refused(run):
    assert 'unknown field "spec.replica"' in run(
        "kubectl apply -f -", input=json.dumps(deployment("web", replica=2)), status=1
    )


@pytest.mark.parametrize("output", ["plaintext", "plaintext-openapiv2"])
def test_explain_knows_built_in_and_custom_kinds(cluster, run, output):
    cluster.apply(
        definition({"type": "object", "properties": {"size": {"type": "integer", "description": "How big."}}})
    )
    cluster.settle()

    assert "containerPort\t<integer> -required-" in run(f"kubectl explain -o {output} pod.spec.containers.ports")
    assert "How big." in run(f"kubectl explain -o {output} widget.spec.size")


def test_create_edit_patch_scale_wait_and_describe(cluster, run):
    run("kubectl create deployment web --image=app:1")
    run("kubectl edit deployment web", KUBE_EDITOR="sed -i s/app:1/app:2/")
    run("kubectl patch deployment web -p", '{"spec": {"revisionHistoryLimit": 3}}')
    run("kubectl patch deployment web --type=json -p", '[{"op": "add", "path": "/metadata/labels/a", "value": "b"}]')
    run("kubectl scale deployment web --replicas=3")
    run("kubectl wait deployment/web --for=jsonpath={.status.readyReplicas}=3")

    described = run("kubectl describe deployment web")
    assert all(text in described for text in ("app:2", "a=b", "3 desired", "ScalingReplicaSet"))
    assert "simulated" in run("kubectl describe node node-1")
    assert "simulated" in run("kubectl logs deployment/web")
    run("kubectl delete deployment web --cascade=foreground")
    assert cluster.list("pods") == []


def test_get_follows_changes_to_a_custom_resource(cluster, kubectl, tmp_path):
    cluster.apply([definition(), widget("first")])
    command = [kubectl, "--kubeconfig", cluster.kubeconfig, "--cache-dir", tmp_path, "get", "widgets", "-w"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watching:
        try:
            assert [watching.stdout.readline().split()[0] for _ in range(2)] == ["NAME", "first"]
            cluster.apply(widget("second"))
            assert watching.stdout.readline().split()[0] == "second"
        finally:
            watching.kill()
