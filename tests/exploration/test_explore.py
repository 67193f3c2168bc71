"""The search itself, with controller functions as the operators, since those start in no time."""

import itertools
import os
import secrets
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import wherry
from tests.builders import config_map, definition, deployment, names, owner, resource, widget
from tests.exploration.workload_controllers import SCENARIOS
from wherry import ApiError, Cluster
from wherry.plans.plan import Plan, Point, RequestFault, StepFault, parse

CRD = definition()
RESIZER = Path(__file__).parents[1] / "operators/programs/resizer.py"


def explore(scenario, **arguments):
    return wherry.explore(scenario, **{"apply": CRD, "nodes": 0, "bare": True, "workers": 1, **arguments})


def with_controller(reconcile, then=lambda cluster: None):
    def scenario(cluster):
        @cluster.controller("widgets")
        def operator(widget):
            return reconcile(cluster, widget)

        cluster.apply(widget("w"))
        then(cluster)

    return scenario


def make_part(cluster, widget):
    if not widget["spec"].get("done"):
        cluster.create(config_map(None, generateName="part-", labels={"part": "yes"}))
        cluster.patch("widget", "w", {"spec": {"done": True}})


def apply_part(cluster, widget):
    cluster.apply(config_map("part", ownerReferences=[owner(widget)]))


def test_a_bug_is_found_on_several_cores_told_and_replayed():
    scenario = with_controller(make_part)
    report = explore(scenario, workers=2, budget=2)

    (failure,) = report.failures
    assert (failure.reason, report.runs) == ("MadeTwice", 7)
    assert failure.plan == "crash after create configmaps default/part-* #1; wait 1200s after step 1"
    assert "1. apply Widget default/w\n      ! The operator crashes just after its create of" in failure.story
    assert f"plan={failure.plan!r})" in str(report)
    with Cluster(apply=CRD, plan=failure.plan) as cluster:
        scenario(cluster)
        assert len(cluster.list("configmaps", labels="part")) == 2


def test_a_sound_operator_has_time_to_recover_before_the_tests_own_assertions():
    report = explore(with_controller(apply_part, lambda cluster: cluster.get("configmap", "part")))
    assert (report.failures, report.untried, report.unconfirmed) == ([], 0, [])
    assert report.runs > 8


def test_an_operator_that_has_missed_a_step_may_count_fewer_revisions():
    def record(cluster, widget):
        size = str(widget["spec"].get("size", 0))
        past = cluster.list("configmaps", labels="revision")
        if size not in [each["data"]["size"] for each in past]:
            number = str(len(past) + 1)
            cluster.apply(config_map(f"w-{number}", {"size": size}, labels={"revision": number}))
            cluster.patch("widget", "w", {"spec": {"revision": len(past) + 1}})

    def change_twice(cluster):
        for size in (1, 2):
            cluster.patch("widget", "w", {"spec": {"size": size}})

    assert explore(with_controller(record, change_twice), plan="crash after step 1 until step 3").failures == []


def test_a_crash_after_a_deletion_is_tried_first():
    def replace_part(cluster, widget):
        if not cluster.list("configmaps", labels="new"):
            cluster.apply(config_map("first"))
            cluster.delete("configmap", "old")
            cluster.create(config_map("new", labels={"new": "yes"}))

    (failure,) = explore(with_controller(replace_part), apply=[CRD, config_map("old")], budget=1).failures
    assert failure.plan.startswith("crash after delete configmaps default/old #1")


@pytest.mark.skipif(sys.platform != "linux", reason="it runs an operator")
@pytest.mark.parametrize(("state", "reasons"), [("as of step 2", []), ("as before step 3", ["Deleted"])])
def test_a_stale_list_gets_past_the_operators_own_conflict_only_if_it_had_come_to_rest(state, reasons):
    def scenario(cluster):
        cluster.run([sys.executable, "-S", RESIZER])
        cluster.apply(config_map("wish", {"size": "1"}))
        cluster.apply(config_map("wish", {"size": "2"}))

    report = explore(scenario, plan=f"stale restart after step 3 {state}")
    assert [failure.reason for failure in report.failures] == reasons


def test_the_tests_own_assertions_count():
    def scenario(cluster):
        mails = []

        def notify(cluster, widget):
            if not widget["spec"].get("done"):
                mails.append("ready")
                cluster.patch("widget", "w", {"spec": {"done": True}})

        with_controller(notify)(cluster)
        cluster.settle()
        assert mails == ["ready"]

    (failure,) = explore(scenario, budget=3).failures
    assert failure.reason == "TestFailed"
    assert "the test fails at test_explore.py:" in failure.summary


def test_made_up_values_and_names_are_not_compared_but_are_named():
    def reconcile(cluster, widget):
        if not cluster.list("secrets", labels="part"):
            metadata = {"labels": {"part": "yes"}, "annotations": {"at": str(cluster.now.timestamp())}}
            text = {"password": secrets.token_hex(), "version": widget["metadata"]["resourceVersion"]}
            cluster.create(resource("v1", "Secret", f"key-{secrets.token_hex(4)}", metadata, stringData=text))

    report = explore(with_controller(reconcile), budget=5)
    assert report.failures == []
    fields = ["data.password", "data.version", "metadata.annotations.at"]
    assert report.masked == [f"Secret default/key-* {field}" for field in fields]


def test_time_that_a_recovery_takes_is_no_difference():
    def count_minutes(cluster, widget):
        cluster.apply(config_map("clock", {"minute": str(cluster.now.minute // 10)}))
        if not widget["spec"].get("done"):
            cluster.patch("widget", "w", {"spec": {"done": True}})
        return 60

    scenario = with_controller(count_minutes, lambda cluster: cluster.advance(minutes=9, seconds=59))
    assert explore(scenario, budget=6).failures == []


def test_what_is_wrong_without_any_fault_is_reported_with_an_empty_plan():
    def delete(cluster):
        cluster.delete("widget", "w")

    def never_rest(cluster, widget):
        cluster.patch("widget", "w", {"spec": {"on": not widget["spec"].get("on")}})

    def hold(cluster, widget):
        cluster.patch("widget", "w", {"metadata": {"finalizers": ["example.com/hold"]}})

    def leak(cluster, widget):
        cluster.apply(config_map("w-settings"))

    for reconcile, reason in ((never_rest, "NeverRests"), (hold, "Stuck"), (leak, "Left")):
        failure, *_ = explore(with_controller(reconcile, delete), budget=1).failures
        assert (failure.reason, parse(failure.plan).faults) == (reason, ())
    assert explore(with_controller(leak, delete), budget=1, ignore="ConfigMap/w-*").failures == []


def test_a_scenario_that_fails_does_not_repeat_or_has_no_operator_is_named_as_that():
    with pytest.raises(ApiError, match="not found"):
        explore(with_controller(apply_part, lambda cluster: cluster.get("configmap", "none")))

    numbers = itertools.count()
    with pytest.raises(RuntimeError, match=r'clean runs differ: step 2 is "apply ConfigMap default/n0" in the first'):
        explore(with_controller(apply_part, lambda cluster: cluster.apply(config_map(f"n{next(numbers)}"))))

    with pytest.raises(RuntimeError, match="nothing to explore"):
        explore(lambda cluster: cluster.apply(widget("w")))


def test_a_worker_that_dies_is_named():
    parent = os.getpid()
    with pytest.raises(RuntimeError, match="a worker ended with status 3"):
        explore(with_controller(apply_part, lambda _: os.getpid() == parent or os._exit(3)), workers=2)


def test_a_plan_that_no_longer_fits_says_where_it_parts():
    plan = "crash after create configmaps default/part-* #1"
    expected = "never happened. The operator made no such request. Its writes were: patch configmaps default/part #1"
    with pytest.raises(AssertionError, match=expected), Cluster(apply=CRD, plan=plan) as cluster:
        with_controller(apply_part)(cluster)
    with pytest.raises(ValueError, match="'crash somewhere' is no part of a plan"):
        Cluster(plan="seed 2; crash somewhere")


steps = st.integers(1, 99)
points = st.builds(
    Point, st.just("create"), st.sampled_from(["pods", "jobs.batch/status"]), st.text("a/ ;#%*:é\n"), steps
)
faults = st.one_of(
    st.builds(
        RequestFault, st.sampled_from(["crash after", "crash before", "lose reply to"]), points, st.integers(0, 9)
    ),
    st.builds(StepFault, st.sampled_from(["crash", "merge", "partition"]), steps, steps),
    st.builds(StepFault, st.just("lag"), steps, steps, st.just("pods")),
    st.builds(StepFault, st.just("stale restart"), steps, as_of=steps),
    st.builds(StepFault, st.just("stale restart"), steps, as_before=steps),
)


@given(st.builds(Plan, st.tuples(faults, faults), st.dictionaries(steps, steps), st.integers(2, 9) | st.none()))
def test_a_plan_survives_as_text_whatever_its_objects_are_named(plan):
    assert parse(str(plan)) == plan


async def scale_a_deployment(cluster):
    await cluster.apply(deployment("web", 2))
    await cluster.patch("deployment", "web", {"spec": {"replicas": 1}})
    assert len(names(await cluster.list("pods"))) == 1


def test_a_stateful_set_leaves_no_claim_of_a_pod_that_a_crash_kept_from_being_made():
    scenario, controllers = SCENARIOS["StatefulSet"]
    plan = "crash after create persistentvolumeclaims default/data-web-1 #1 until step 2"
    assert wherry.explore(scenario, controllers=controllers, plan=plan, workers=1).failures == []


def test_built_in_controllers_can_be_explored_and_a_scenario_can_be_async():
    report = wherry.explore(scale_a_deployment, controllers="replicaset-controller", budget=6, workers=1)
    assert (report.failures, report.runs) == ([], 9)
