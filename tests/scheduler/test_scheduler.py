from collections import Counter

from tests.builders import condition, deployment, pod


def placed(cluster):
    return Counter(each["spec"].get("nodeName") for each in cluster.list("pods"))


def test_no_node_is_given_more_than_it_has(cluster):
    cluster.apply(deployment("big", 8, pod={"cpu": "12"}))

    assert placed(cluster) == {"node-1": 2, "node-2": 2, "node-3": 2, None: 2}


def test_a_pending_pod_says_why_and_takes_the_first_room_that_comes_free(cluster):
    cluster.apply(deployment("big", 3, pod={"cpu": "30"}))
    cluster.apply(pod("waiting", cpu="10"))
    message = condition(cluster.get("pod", "waiting"), "PodScheduled")["message"]
    assert message.startswith("0/3 nodes are available: 3 Insufficient cpu.")

    cluster.apply(deployment("big", 2, pod={"cpu": "30"}))
    assert cluster.get("pod", "waiting")["status"]["phase"] == "Running"


def test_of_equal_nodes_the_one_that_has_the_image_is_chosen(cluster):
    cluster.node("node-2").stop()  # Or it would report its own images again.
    images = [{"names": ["large:latest"], "sizeBytes": 900 * 2**20}]
    cluster.patch("node", "node-2", {"status": {"images": images}}, subresource="status", type="merge")
    cluster.apply([pod(name, image="large") for name in "abc"])

    assert placed(cluster) == {"node-2": 3}


def test_selectors_and_taints_are_heeded(cluster):
    special = {
        "metadata": {"name": "node-2", "labels": {"disk": "fast"}},
        "spec": {"taints": [{"key": "k", "effect": "NoSchedule"}]},
    }
    cluster.apply({"apiVersion": "v1", "kind": "Node", **special})
    cluster.apply([pod("shy", nodeSelector={"disk": "fast"}), deployment("web", 6)])
    assert placed(cluster) == {"node-1": 3, "node-3": 3, None: 1}

    cluster.apply(pod("shy", nodeSelector={"disk": "fast"}, tolerations=[{"key": "k", "operator": "Exists"}]))
    assert cluster.get("pod", "shy")["spec"]["nodeName"] == "node-2"


def test_its_events_have_an_action_and_a_time_and_no_count(cluster):
    cluster.apply([pod("fits"), pod("huge", cpu="999")])

    events = cluster.list("events", fields="source=default-scheduler")
    assert [(each["reason"], each["action"]) for each in events] == [
        ("Scheduled", "Binding"),
        ("FailedScheduling", "Scheduling"),
    ]
    assert all(each["eventTime"] and "count" not in each and not each["lastTimestamp"] for each in events)


def test_a_pod_whose_claim_is_yet_to_be_made_is_not_called_unschedulable(cluster):
    cluster.apply(pod("p", resourceClaims=[{"name": "a", "resourceClaimTemplateName": "absent"}]))

    assert condition(cluster.get("pod", "p"), "PodScheduled") is None
    assert "ResourceClaimTemplate" in str(cluster.why("pod", "p"))
