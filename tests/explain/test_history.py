import base64
import json

import pytest

from tests.builders import config_map, definition, deployment, resource, widget
from wherry import ApiError
from wherry.store import history


def test_each_change_is_a_diff_with_its_writer_and_time(cluster):
    cluster.apply(deployment("web"))
    cluster.advance(minutes=1)
    cluster.patch("deployment", "web", {"spec": {"replicas": 3}}, subresource="scale", type="merge")

    changes = cluster.history("deployment", "web")

    (scaling,) = [change for change in changes if change.subresource == "scale"]
    assert "@@ spec\n" in scaling.diff
    assert "\n-   replicas: 1\n+   replicas: 3\n" in scaling.diff
    assert (scaling.action, scaling.time, scaling.manager) == ("updated", "2025-01-01T00:01:00Z", "wherry")
    assert (changes[0].action, changes[0].user) == ("created", scaling.user)
    assert changes[-1].user.endswith(":deployment-controller")
    assert "managedFields" not in str(changes)


def test_a_binding_is_the_schedulers_change(cluster):
    cluster.apply(deployment("web", kind="StatefulSet"))

    binding = cluster.history("pod", "web-0")[1]

    assert (binding.user, binding.subresource) == ("system:kube-scheduler", "binding")
    assert "+   nodeName: node-" in binding.diff


def test_history_outlives_the_object_and_goes_on_with_the_next_of_its_name(cluster):
    cluster.apply([definition(), widget("w", {"size": 1})])
    cluster.delete("widget", "w")
    assert [change.action for change in cluster.history("widget", "w")] == ["created", "deleted"]

    cluster.apply(widget("w", {"size": 2}))
    assert "+   size: 2" in cluster.history("widget", "w")[2].diff

    with pytest.raises(ApiError, match="not found"):
        cluster.history("widget", "never")


def test_what_is_no_longer_retained_is_said_to_be_missing(cluster, monkeypatch):
    monkeypatch.setattr(history, "LONGEST_HISTORY", 2)
    for count in range(5):
        cluster.apply(config_map("c", {"count": f"n{count}"}))

    changes = cluster.history("configmap", "c")

    assert [change.action for change in changes] == ["existed", "updated", "updated"]
    assert "-   count: n2\n+   count: n3" in changes[1].diff
    assert "Earlier changes are not retained" in str(changes)
    assert not changes.to_dict()["complete"]


def test_a_secret_shows_which_keys_changed_and_never_a_value(cluster):
    for password in ("first-pass", "second-pass"):
        values = {"user": "the-user", "password": password}
        copies = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(values), "note": f"is {password}"}
        cluster.apply(resource("v1", "Secret", "db", {"annotations": copies | {"team": "shop"}}, stringData=values))

    changes = cluster.history("secret", "db")

    assert "-   password: (hidden, value 1)\n+   password: (hidden, value 2)\n    user: (hidden" in changes[1].diff
    assert "team: shop" in changes[0].diff
    everything = f"{changes} {changes.to_dict()} {changes[:]!r}"
    for value in ("first-pass", "second-pass", "the-user"):
        assert value not in everything
        assert base64.b64encode(value.encode()).decode() not in everything


def test_control_characters_never_reach_the_terminal(cluster):
    cluster.apply(config_map("c", {"a": "\x1b[2J\x9b1m\u202e\rx"}, annotations={"b": "\x1b]0;title\x07\nline"}))

    assert str(cluster.history("configmap", "c")).replace("\n", "").isprintable()
