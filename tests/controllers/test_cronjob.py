from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.builders import names
from tests.controllers.stage import UNSERVED, cron_job
from wherry.api import cron
from wherry.controllers.cronjob import SCHEDULED, latest_start


async def starts(stage):
    return [job["metadata"]["annotations"][SCHEDULED] for job in await stage.list("jobs")]


@given(st.sampled_from(["* * * * *", "*/7 1,2 * * *", "0 0 * * 0", "@every 90s"]), st.integers(0, 200_000))
def test_the_latest_start_is_the_one_that_stepping_finds(text, seconds):
    schedule, since = cron.parse(text, "Europe/Paris"), datetime(2025, 3, 29, 12, 0, 7, tzinfo=UTC)
    now, last = since + timedelta(seconds=seconds), None
    while (following := schedule.next(last or since)) <= now:
        last = following

    assert latest_start(schedule, since, now) == last


async def test_jobs_start_on_time_and_the_last_few_are_kept(stage):
    await stage.apply(cron_job("*/10 * * * *", successfulJobsHistoryLimit=2))
    await stage.advance(minutes=45)

    assert await starts(stage) == ["2025-01-01T00:30:00Z", "2025-01-01T00:40:00Z"]
    assert names(await stage.list("jobs"))[0] == "tick-28928190"
    assert len(await stage.list("pods")) == 2
    assert await stage.status("cronjob", "tick") == dict.fromkeys(
        ("lastScheduleTime", "lastSuccessfulTime"), "2025-01-01T00:40:00Z"
    )
    assert await stage.reasons("tick") == {"SuccessfulCreate", "SawCompletedJob", "SuccessfulDelete"}


async def test_a_time_that_the_clocks_skip_does_not_happen(stage):
    await stage.apply(cron_job("30 2 8-10 3 *", timeZone="America/New_York"))
    await stage.advance(days=80)

    assert await starts(stage) == ["2025-03-08T02:30:00-05:00", "2025-03-10T02:30:00-04:00"]


@pytest.mark.parametrize(("policy", "minutes"), [("Allow", "123"), ("Forbid", "1"), ("Replace", "3")])
async def test_a_job_that_still_runs_is_joined_respected_or_replaced(stage, policy, minutes):
    await stage.apply(cron_job("* * * * *", UNSERVED, concurrencyPolicy=policy))
    await stage.advance(minutes=3)

    assert await starts(stage) == [f"2025-01-01T00:0{minute}:00Z" for minute in minutes]
    assert len((await stage.status("cronjob", "tick"))["active"]) == len(await stage.active()) == len(minutes)


@pytest.mark.parametrize(
    ("deadline", "made_up", "reason"),
    [(3600, ["2026-01-01T00:00:00Z"], "TooManyMissedTimes"), (60, [], "MissSchedule")],
)
async def test_of_a_year_of_missed_starts_at_most_one_is_made_up(stage, deadline, made_up, reason):
    await stage.apply(cron_job("@hourly", suspend=True, startingDeadlineSeconds=deadline))
    await stage.advance(days=365, minutes=30)
    await stage.patch("cronjob", "tick", {"spec": {"suspend": False}})

    assert await starts(stage) == made_up
    assert reason in await stage.reasons("tick")


async def test_a_start_whose_record_was_lost_is_not_repeated(stage):
    await stage.apply(cron_job("@hourly", UNSERVED, concurrencyPolicy="Replace"))
    await stage.advance(hours=1)
    before = await stage.active()
    await stage.patch("cronjob", "tick", {"status": {"active": None, "lastScheduleTime": None}}, "status")

    assert await stage.active() == before
    assert (await stage.status("cronjob", "tick")).keys() == {"active", "lastScheduleTime"}
