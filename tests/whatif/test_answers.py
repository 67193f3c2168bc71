"""What an answer holds beyond the scenarios: what it does not know, each single loss, and its forms."""

import pytest

from tests.builders import (
    claim,
    config_map,
    definition,
    deployment,
    mounting,
    namespace,
    owner,
    pod,
    pod_spec,
    resource,
    service,
    widget,
)
from wherry import AsyncCluster, Cluster, Snapshot
from wherry.kinds.builtin import STORED
from wherry.whatif import forks


def reasons(answer):
    return [(each.reason, each.name) for each in answer.findings]


def bearing(answer):
    return [gap.reason for gap in answer.not_modelled if gap.bears_on_change]


def on(node):
    return {"nodeSelector": {"kubernetes.io/hostname": node}}


def test_what_would_go_wrong_anyway_is_not_put_down_to_the_change(cluster):
    schedule = {
        "schedule": "* * * * *",
        "jobTemplate": {"spec": {"template": {"spec": pod_spec(restartPolicy="Never")}}},
    }
    cluster.apply([deployment("doomed", pod=on("node-1")), service("doomed"), deployment("web", pod=on("node-2"))])
    cluster.apply([deployment("huge", pod={"cpu": "999"}), resource("batch/v1", "CronJob", "tick", spec=schedule)])
    cluster.node("node-1").stop()
    cluster.advance(minutes=2)
    before = cluster.list("pods")

    answer = cluster.what_if(scale={"deployment/web": 2})

    assert (answer.verdict, reasons(answer), answer.not_modelled) == ("safe", [("PodsAdded", "web")], [])
    assert [(node.name, node.pods) for node in answer.nodes if node.name == "node-2"] == [("node-2", (1, 2))]
    assert cluster.list("pods") == before


def test_a_policy_that_refuses_every_new_object_does_not_keep_the_copy_from_starting(cluster):
    rules = [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["*"]}]
    policy = {"matchConstraints": {"resourceRules": rules}, "validations": [{"expression": "false"}]}
    binding = {"policyName": "freeze", "validationActions": ["Deny"]}
    cluster.apply(resource("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "freeze", spec=policy))
    cluster.apply(resource("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", "all", spec=binding))
    assert reasons(cluster.what_if(apply=config_map("new"))) == [("Refused", "new")]


def test_new_jobs_and_init_containers_finish(cluster):
    job = resource("batch/v1", "Job", "migrate", spec={"template": {"spec": pod_spec(restartPolicy="Never")}})
    web = deployment("web", pod={"initContainers": [{"name": "first", "image": "tool:1"}]})
    answer = cluster.what_if(apply=[job, web])
    assert (answer.verdict, reasons(answer)) == ("safe", [("PodsAdded", "web"), ("PodsAdded", "migrate")])
    assert sum(node.pods[1] for node in answer.nodes) == 1


@pytest.mark.parametrize("can_fork", [True, False])
def test_each_single_loss_is_tried_on_the_same_state(cluster, monkeypatch, can_fork):
    monkeypatch.setattr(forks, "ARE_SAFE", can_fork)
    cluster.apply([deployment("web", pod=on("node-1")), service("web"), deployment("spread", 3), service("spread")])
    cluster.apply([claim("data"), deployment("db", pod={"volumes": mounting("data"), **on("node-3")})])

    answer = cluster.what_if(lose_each="node")

    assert [(each.reason, each.name, *each.losses) for each in answer.findings] == [
        ("NoEndpoints", "web", "node-1"),
        ("VolumeStranded", "data", "node-3"),
        ("PodsPending", "db", "node-3"),
        ("PodsPending", "web", "node-1"),
        ("LossHurts", "node-1", "node-1"),
        ("LossHurts", "node-3", "node-3"),
    ]


def test_it_cannot_tell_where_an_operator_or_another_scheduler_decides(cluster):
    cluster.apply([definition(), namespace("shop")])
    parent, _ = cluster.apply([widget("db"), widget("held", namespace="shop", finalizers=["example.com/clean"])])
    child, managed = pod("db-0", labels={"app": "db"}, **on("node-1")), deployment("managed", pod=on("node-2"))
    for each in (child, managed):
        each["metadata"]["ownerReferences"] = [owner(parent, controller=True)]
    cluster.apply([child, service("db"), managed, deployment("web", pod=on("node-3"))])

    for change, reason in (
        ({"apply": widget("db", {"size": 2})}, "Operator"),
        ({"drain": "node-1"}, "Operator"),
        ({"scale": {"deployment/managed": 2}}, "Operator"),
        ({"delete": "namespace/shop"}, "Operator"),
        ({"apply": deployment("batch", pod={"schedulerName": "volcano"})}, "Scheduler"),
    ):
        answer = cluster.what_if(**change)
        assert (answer.verdict, set(bearing(answer))) == ("unknown", {reason}), str(answer)
    unrelated = cluster.what_if(scale={"deployment/web": 2})
    assert (unrelated.verdict, [gap.reason for gap in unrelated.not_modelled]) == ("safe", ["Operator"])


def test_an_autoscaler_and_a_provisioner_are_named(cluster):
    driver = resource("storage.k8s.io/v1", "CSIDriver", "disk.example.com", spec={})
    disks = resource("storage.k8s.io/v1", "StorageClass", "disks", provisioner="disk.example.com")
    cluster.apply([driver, disks, config_map("cluster-autoscaler-status", namespace="kube-system")])

    answer = cluster.what_if(apply=[claim("data", storageClassName="disks"), pod("db", volumes=mounting("data"))])
    assert (answer.verdict, reasons(answer), bearing(answer)) == ("unknown", [("PodsAdded", "db")], ["Provisioner"])
    answer = cluster.what_if(apply=deployment("web", pod={"cpu": "999"}))
    assert (answer.verdict, bearing(answer)) == ("worse", ["Autoscaler"])


def test_flags_of_the_sources_control_plane_that_the_copy_lacks_bear_on_what_they_would_decide(cluster):
    def run(component, *flags):
        containers = [{"name": "main", "image": "control-plane", "command": [component, *flags]}]
        made = pod(f"{component}-{len(flags)}", {"component": component}, containers=containers)
        cluster.apply(made | {"metadata": made["metadata"] | {"namespace": "kube-system"}})

    run("kube-apiserver", "--enable-admission-plugins=NodeRestriction,ResourceQuota")
    answer = cluster.what_if(apply=deployment("web"))
    assert (answer.verdict, [gap.reason for gap in answer.not_modelled]) == ("safe", ["Image"])

    run("kube-apiserver", "--enable-admission-plugins", "PodNodeSelector")
    run("kube-scheduler", "--config=/etc/kubernetes/scheduler.yaml")
    assert bearing(cluster.what_if(apply=config_map("new"))) == ["Admission"]
    answer = cluster.what_if(apply=deployment("web"))
    assert (answer.verdict, bearing(answer)) == ("unknown", ["Admission", "Scheduler"])
    assert "PodNodeSelector on" in answer.not_modelled[0].summary


def test_a_kind_that_may_not_be_read_bears_only_on_the_changes_that_it_decides(cluster):
    def with_secret(name, replicas=1):
        return deployment("web", replicas, pod={"volumes": [{"name": "key", "secret": {"secretName": name}}]})

    hidden = ("secrets", "poddisruptionbudgets")
    rules = [
        {
            "apiGroups": ["*"],
            "resources": [each.plural for each in STORED if each.plural not in hidden],
            "verbs": ["list"],
        }
    ]
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "reader"}
    subjects = [{"kind": "User", "name": "ada"}]
    cluster.apply(resource("rbac.authorization.k8s.io/v1", "ClusterRole", "reader", rules=rules))
    cluster.apply(
        resource("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "ada", roleRef=role, subjects=subjects)
    )
    cluster.apply([resource("v1", "Secret", "known"), with_secret("known")])

    with Cluster(snapshot=Snapshot.from_kubeconfig(cluster.kubeconfig_for("ada"))) as copy:
        assert copy.what_if(apply=with_secret("known", 2)).verdict == "safe"
        assert bearing(copy.what_if(apply=with_secret("other"))) == ["Unread"]
        assert bearing(copy.what_if(drain="node-1")) == ["Unread"]
    with Cluster(snapshot=Snapshot.from_kubeconfig(cluster.kubeconfig_for("nobody"))) as copy:
        assert copy.what_if(drain="node-1").verdict == "unknown"


def test_deletions_tell_of_data_of_what_is_still_needed_and_of_what_stalls(cluster):
    volumes = [*mounting("used"), {"name": "settings", "configMap": {"name": "settings"}}]
    cluster.apply([claim("used"), config_map("settings"), deployment("web", pod={"volumes": volumes})])

    answer = cluster.what_if(delete=["pvc/used", config_map("settings")])
    assert reasons(answer) == [("DeletionStalled", "used"), ("StillNeeded", "settings")]
    answer = cluster.what_if(delete=["pvc/used", "deploy/web"])
    assert reasons(answer) == [("VolumeDeleted", "used"), ("Deleted", "web")]


def test_users_text_stays_text(cluster):
    manifest = config_map("x")
    manifest["metadata"]["name"] = "``@team <img src=x>\n# [a](b) \x1b[2J"
    answer = cluster.what_if(apply=manifest)

    assert answer.verdict == "worse"
    assert "\x1b" not in str(answer) + answer.to_markdown()
    lines = [line for line in answer.to_markdown().splitlines() if "@team" in line]
    assert [(line.split("```")[0], line[-4:]) for line in lines] == [("- **Refused**: ", " ```"), ("  - ", " ```")]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({}, "nothing to try"),
        ({"drain": "node-9"}, "no node has the name or the labels 'node-9'. Did you mean node-"),
        ({"lose": "zone in"}, "neither a node nor a selector"),
        ({"lose_each": "rack"}, "no node has the label 'rack'"),
        ({"delete": "deployment/absent"}, '"absent" not found in the namespace default'),
        ({"scale": {"serviceaccount/default": 2}}, "cannot be scaled"),
        ({"scale": {"deployment/web": 10**9}}, "from 0 to 50,000"),
    ],
)
async def test_a_question_that_makes_no_sense_is_refused(change, words):
    async with AsyncCluster(bare=True) as cluster:
        with pytest.raises(ValueError, match=words):
            await cluster.what_if(**change)
