import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.builders import condition, names
from tests.controllers.stage import UNSERVED, job
from wherry.controllers.job.attempts import FAILURES, IGNORED_FAILURES, INDEX
from wherry.controllers.job.indexes import Indexes

INDEXED = {"completionMode": "Indexed", "completions": 3, "parallelism": 3}


async def outcome(stage):
    found = (await stage.status("job", "work")).get("conditions", ())
    return [(each["type"], each["reason"]) for each in found]


def failed_for(reason):
    return [("FailureTarget", reason), ("Failed", reason)]


def on_exit(code, action):
    return {"action": action, "onExitCodes": {"operator": "In", "values": [code]}}


@given(st.sets(st.integers(0, 30)), st.sets(st.integers(0, 30)), st.integers(0, 31))
def test_indexes_behave_as_a_set(some, others, limit):
    indexes = Indexes.parse(str(Indexes.of(some)), limit)
    below = {index for index in some if index < limit}

    assert {index for index in range(31) if index in indexes} == below
    assert list(indexes.absent_below(limit)) == sorted(set(range(limit)) - some)
    assert indexes.shared_with(Indexes.of(others)) == len(below & others)


@pytest.mark.parametrize("mode", ["NonIndexed", "Indexed"])
async def test_a_job_runs_its_completions_a_few_at_a_time(stage, mode):
    frames = stage.film()
    await stage.apply(job(completions=7, parallelism=2, completionMode=mode))

    status, pods = await stage.status("job", "work"), await stage.list("pods")
    assert (status["succeeded"], len(pods), max(map(len, frames))) == (7, 7, 2)
    assert status.get("completedIndexes") == ("0-6" if mode == "Indexed" else None)
    assert await outcome(stage) == [("SuccessCriteriaMet", "CompletionsReached"), ("Complete", "CompletionsReached")]
    assert not any("finalizers" in pod["metadata"] for pod in pods)
    assert await stage.reasons("work") == {"SuccessfulCreate", "Completed"}


async def test_failures_are_retried_ever_later_up_to_the_limit(stage):
    await stage.apply(job(pod=UNSERVED, backoffLimit=2))
    for delay in (10, 20):
        await stage.end(*await stage.active(), 1)
        await stage.advance(seconds=delay - 1)
        assert await stage.active() == []
        await stage.advance(seconds=1)

    await stage.end(*await stage.active(), 1)
    assert await outcome(stage) == failed_for("BackoffLimitExceeded")
    assert (await stage.status("job", "work"))["failed"] == 3


async def test_the_back_off_outlasts_the_failed_pods_and_ends_with_a_success(stage):
    await stage.apply(job(pod=UNSERVED, completions=2))
    for code, delay in ((1, 10), (1, 20), (0, 0), (1, 10)):
        (name,) = await stage.active()
        await stage.end(name, code)
        await stage.delete("pod", name)
        if delay:
            await stage.advance(seconds=delay - 1)
            assert await stage.active() == []
            await stage.advance(seconds=1)

    assert len(await stage.active()) == 1


async def test_restarts_in_place_count_against_the_limit(stage):
    await stage.apply(job(pod=UNSERVED | {"restartPolicy": "OnFailure"}, backoffLimit=2))
    restarted = {"status": {"phase": "Running", "containerStatuses": [{"name": "app", "restartCount": 2}]}}
    await stage.patch("pod", *await stage.active(), restarted, "status")

    assert await outcome(stage) == failed_for("BackoffLimitExceeded")
    assert await stage.list("pods") == []


async def test_the_restarts_of_a_terminating_pod_still_count(stage):
    await stage.apply(job(pod={"nodeName": "silent", "restartPolicy": "OnFailure"}, backoffLimit=2))
    restarted = {"status": {"phase": "Running", "containerStatuses": [{"name": "app", "restartCount": 1}]}}
    await stage.patch("pod", *await stage.active(), restarted, "status")
    await stage.patch("job", "work", {"spec": {"suspend": True}})
    await stage.patch("job", "work", {"spec": {"backoffLimit": 1}})

    assert ("FailureTarget", "BackoffLimitExceeded") in await outcome(stage)


async def test_the_first_success_of_a_work_queue_starts_no_more(stage):
    await stage.apply(job(pod=UNSERVED, parallelism=2))
    first, second = await stage.active()
    await stage.end(first)
    assert (await stage.active(), await outcome(stage)) == ([second], [])

    await stage.end(second, 1)
    assert (await outcome(stage))[-1] == ("Complete", "CompletionsReached")


async def test_a_failure_policy_ignores_one_failure_and_ends_the_job_at_another(stage):
    rules = [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}, on_exit(42, "FailJob")]
    await stage.apply(job(pod=UNSERVED, backoffLimit=0, podFailurePolicy={"rules": rules}))
    await stage.end(*await stage.active(), 42, conditions=[{"type": "DisruptionTarget", "status": "True"}])
    await stage.advance(seconds=10)
    await stage.end(*await stage.active(), 42)

    assert await outcome(stage) == failed_for("PodFailurePolicy")
    assert (await stage.status("job", "work"))["failed"] == 1
    assert "exit code 42" in condition(await stage.get("job", "work"), "Failed")["message"]


async def test_each_index_has_its_own_tries(stage):
    policy = {"rules": [on_exit(3, "Ignore"), on_exit(42, "FailIndex")]}
    await stage.apply(job(pod=UNSERVED, backoffLimitPerIndex=1, podFailurePolicy=policy, **INDEXED))
    for name, code in zip(await stage.active(), (3, 0, 42), strict=True):
        await stage.end(name, code)
    await stage.advance(seconds=10)
    await stage.end(*await stage.active(), 1)
    await stage.advance(seconds=19)
    assert await stage.active() == []

    await stage.advance(seconds=1)
    last = await stage.get("pod", *await stage.active())
    assert last["metadata"]["annotations"] == {INDEX: "0", FAILURES: "1", IGNORED_FAILURES: "1"}
    await stage.end(last["metadata"]["name"], 1)
    status = await stage.status("job", "work")
    assert (status["completedIndexes"], status["failedIndexes"], status["failed"]) == ("1", "0,2", 3)
    assert await outcome(stage) == failed_for("FailedIndexes")


async def test_too_many_failed_indexes_stop_the_rest(stage):
    await stage.apply(job(pod=UNSERVED, backoffLimitPerIndex=0, maxFailedIndexes=0, **INDEXED))
    await stage.end((await stage.active())[1], 1)

    assert (await outcome(stage), await stage.active()) == (failed_for("MaxFailedIndexesExceeded"), [])


async def test_a_success_policy_ends_the_job_once_the_others_have_stopped(stage):
    await stage.apply(job(pod={"nodeName": "far"}, successPolicy={"rules": [{"succeededIndexes": "1"}]}, **INDEXED))
    first, leader, last = await stage.active()
    await stage.end(leader)
    assert await outcome(stage) == [("SuccessCriteriaMet", "SuccessPolicy")]
    assert (await stage.status("job", "work"))["terminating"] == 2

    await stage.end(first, 137)
    await stage.end(last, 137)
    assert (await outcome(stage))[-1] == ("Complete", "SuccessPolicy")
    assert "failed" not in await stage.status("job", "work")


@pytest.mark.parametrize(("policy", "replaced"), [("TerminatingOrFailed", 1), ("Failed", 0)])
async def test_a_deleted_pod_is_replaced_after_the_back_off_or_when_it_has_stopped(stage, policy, replaced):
    await stage.apply(job(pod={"nodeName": "far"}, podReplacementPolicy=policy))
    (name,) = await stage.active()
    await stage.delete("pod", name)
    assert await stage.active() == []
    await stage.advance(seconds=10)
    assert len(await stage.active()) == replaced

    await stage.end(name, 137)
    await stage.advance(seconds=10)
    assert (len(await stage.active()), (await stage.status("job", "work"))["failed"]) == (1, 1)


async def test_suspension_fails_no_pod_and_starts_the_deadline_anew(stage):
    await stage.apply(job(pod=UNSERVED, activeDeadlineSeconds=60))
    await stage.advance(seconds=50)
    await stage.patch("job", "work", {"spec": {"suspend": True}})
    await stage.advance(minutes=5)
    assert (await stage.list("pods"), await outcome(stage)) == ([], [("Suspended", "JobSuspended")])

    await stage.patch("job", "work", {"spec": {"suspend": False}})
    await stage.advance(seconds=59)
    assert len(await stage.active()) == 1
    await stage.advance(seconds=1)
    assert await outcome(stage) == [("Suspended", "JobResumed"), *failed_for("DeadlineExceeded")]
    assert (await stage.status("job", "work"))["failed"] == 1
    assert {"Suspended", "Resumed", "DeadlineExceeded"} <= await stage.reasons("work")


async def test_an_indexed_job_shrinks(stage):
    await stage.apply(job(pod=UNSERVED, **INDEXED))
    first, _, last = await stage.active()
    await stage.end(last)
    await stage.patch("job", "work", {"spec": {"completions": 1, "parallelism": 1}})

    assert await stage.active() == [first]
    assert not {"succeeded", "failed", "completedIndexes"} & (await stage.status("job", "work")).keys()


async def test_a_huge_job_costs_only_its_parallelism(stage):
    await stage.apply(job(pod=UNSERVED, activeDeadlineSeconds=2**63 - 1, **INDEXED | {"completions": 10**9}))
    await stage.end((await stage.active())[1])

    assert [name.split("-")[1] for name in await stage.active()] == ["0", "2", "3"]


async def test_pods_are_adopted_again_and_do_not_outlive_their_job(stage):
    await stage.apply(job(pod=UNSERVED))
    (name,) = await stage.active()
    await stage.patch("pod", name, {"metadata": {"ownerReferences": None, "finalizers": None}})
    assert await stage.active() == [name]
    assert (await stage.get("pod", name))["metadata"].keys() >= {"ownerReferences", "finalizers"}

    await stage.delete("job", "work")
    assert await stage.list("pods") == []


async def test_a_job_that_another_manages_is_left_alone(stage):
    await stage.apply(job(managedBy="example.com/queue"))
    assert (await stage.list("pods"), await stage.status("job", "work")) == ([], {})


async def test_a_finished_job_goes_after_its_time_to_live(stage):
    await stage.apply([job(ttlSecondsAfterFinished=100), job("unfinished", UNSERVED, ttlSecondsAfterFinished=0)])
    await stage.advance(seconds=99)
    assert len(await stage.list("jobs")) == 2

    await stage.advance(seconds=1)
    assert (names(await stage.list("jobs")), len(await stage.list("pods"))) == (["unfinished"], 1)
