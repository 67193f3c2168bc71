from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wherry.api import cron


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("schedule", "after", "due"),
    [
        ("* * * * *", "2030-01-01T00:00:00", "2030-01-01T00:01"),
        ("*/20 9-17 * * MON-fri", "2030-01-04T17:40:00", "2030-01-07T09:00"),
        ("5/30 * * * ?", "2030-01-01T00:05:30", "2030-01-01T00:35"),
        ("0 0 29 2 *", "2030-01-01T00:00:00", "2032-02-29T00:00"),
        ("0 0 15 * sun", "2030-01-01T00:00:00", "2030-01-06T00:00"),
        ("@monthly", "2030-12-15T00:00:00", "2031-01-01T00:00"),
        ("@every 1h30m", "2030-01-01T00:00:10.5", "2030-01-01T01:30:10"),
        ("TZ=Asia/Kolkata 0 0 * * *", "2030-01-01T00:00:00", "2030-01-01T18:30"),
    ],
)
def test_next_time(schedule, after, due):
    assert cron.parse(schedule).next(utc(after)) == utc(due)


def test_a_day_that_never_comes():
    assert cron.parse("0 0 30 2 *").next(utc("2030-01-01")) is None


def test_a_skipped_time_does_not_happen_and_a_repeated_one_happens_twice():
    schedule = cron.parse("30 2 * * *", "Europe/Paris")
    assert schedule.next(utc("2030-03-30T12:00")) == utc("2030-04-01T00:30")
    assert schedule.next(utc("2030-10-26T12:00")) == utc("2030-10-27T00:30")
    assert schedule.next(utc("2030-10-27T00:30")) == utc("2030-10-27T01:30")


@pytest.mark.parametrize(
    ("schedule", "says"),
    [
        ("* * * *", "5 fields"),
        ("60 * * * *", "minute must be from 0 to 59"),
        ("* * * * 7", "day of the week"),
        ("*/0 * * * *", "is no minute"),
        ("* 3-1 * * *", "backwards"),
        ("@often", "@hourly"),
        ("@every day", "duration"),
        ("TZ=../etc * * * * *", "unknown time zone"),
    ],
)
def test_a_bad_schedule_says_what_is_wrong(schedule, says):
    with pytest.raises(ValueError, match=says):
        cron.parse(schedule)


@given(
    minute=st.integers(0, 59),
    hour=st.integers(0, 23),
    weekday=st.integers(0, 6),
    zone=st.sampled_from(["UTC", "America/Santiago", "Australia/Lord_Howe"]),
    day=st.integers(0, 365),
)
def test_next_agrees_with_trying_each_minute(minute, hour, weekday, zone, day):
    after = utc("2030-01-01") + timedelta(days=day)
    moments = (after + timedelta(minutes=count) for count in range(minute % 30 or 30, 15 * 24 * 60, 30))
    local = (moment.astimezone(cron.zone(zone)) for moment in moments)
    due = next(t for t in local if (t.minute, t.hour, t.isoweekday() % 7) == (minute, hour, weekday))
    assert cron.parse(f"{minute} {hour} * * {weekday}", zone).next(after) == due.astimezone(UTC)
