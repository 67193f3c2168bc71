from tests.builders import deployment, names
from wherry.controllers import eventttl


def test_events_last_an_hour(cluster):
    cluster.apply(deployment("web"))
    cluster.advance(minutes=59)
    assert "Scheduled" in {event["reason"] for event in cluster.list("events")}

    cluster.advance(minutes=2)
    assert cluster.list("events") == []


def test_events_still_expire_after_most_have_gone_early(cluster, monkeypatch):
    monkeypatch.setattr(eventttl, "_SLACK", 0)
    cluster.apply(deployment("web", 10))
    cluster.settle()
    kept, *others = cluster.list("events", namespace="default")
    for event in others:
        cluster.delete("event", event["metadata"]["name"])

    cluster.advance(minutes=59)
    assert cluster.list("events", namespace="default") == [kept]
    cluster.advance(minutes=2)
    assert cluster.list("events") == []


def test_an_event_that_happens_again_lasts_an_hour_from_then(cluster):
    def happen():
        about = {"kind": "ConfigMap", "name": "a", "namespace": "default"}
        event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "a"}, "involvedObject": about}
        cluster.apply(event | {"lastTimestamp": f"{cluster.now:%Y-%m-%dT%H:%M:%SZ}"})

    happen()
    cluster.advance(minutes=40)
    happen()
    cluster.advance(minutes=59)
    assert names(cluster.list("events")) == ["a"]

    cluster.advance(minutes=2)
    assert cluster.list("events") == []


def test_the_events_of_many_new_pods_are_combined(cluster):
    cluster.apply(deployment("web", 30))
    cluster.settle()

    events = cluster.list("events", fields="reason=SuccessfulCreate")
    assert sorted(event["count"] for event in events) == [1] * 9 + [21]
    assert max(events, key=lambda event: event["count"])["message"].startswith("(combined from similar events): ")
