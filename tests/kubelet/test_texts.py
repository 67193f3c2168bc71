"""The small languages that a node reads: variables, image names, log lines, and its configuration."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wherry.api.codecs.protobuf_fields import Fields, pack
from wherry.kubelet.configuration import ConfigurationError, configured
from wherry.kubelet.container.environment import expand
from wherry.kubelet.container.runtime import LogEntry, LogQuery
from wherry.kubelet.cri import logs
from wherry.kubelet.images.references import covers, repository_of
from wherry.kubelet.settings import NodeSettings


@pytest.mark.parametrize(
    ("text", "expanded"),
    [("$(A)-$(B)", "1-$(B)"), ("$$(A)", "$(A)"), ("$$$(A)", "$1"), ("$(A", "$(A"), ("$A $", "$A $"), ("$(C)", "$(A)")],
)
def test_variables_expand_once(text, expanded):
    assert expand(text, {"A": "1", "C": "$(A)"}) == expanded


@given(st.text("$()A"))
def test_doubling_the_dollars_keeps_any_text(text):
    assert expand(text.replace("$", "$$"), {"A": "1"}) == text


@pytest.mark.parametrize(
    ("image", "repository"),
    [
        ("redis", "docker.io/library/redis"),
        ("team/app:1.2", "docker.io/team/app"),
        (f"localhost:5000/a/b@sha256:{'0' * 64}", "localhost:5000/a/b"),
        ("Redis", None),
        ("a:b:c", None),
        ("a" * 200 + "!", None),
    ],
)
def test_the_repository_of_an_image(image, repository):
    assert repository_of(image) == repository


@pytest.mark.parametrize(
    ("pattern", "repository", "is_covered"),
    [
        ("https://index.docker.io/v1/", "docker.io/library/redis", True),
        ("*.example.com", "eu.example.com/app", True),
        ("*.example.com", "a.eu.example.com/app", False),
        ("example.com", "example.com.example.org/app", False),
        ("example.com", "example.com:5000/app", False),
        ("example.com/team", "example.com/other/app", False),
    ],
)
def test_credentials_go_only_to_their_registry(pattern, repository, is_covered):
    assert covers(pattern, repository) == is_covered


def test_a_log_line_gets_its_time_in_utc():
    assert logs.parse(b"2030-01-01T02:00:00.5+02:00 stderr P a b") == LogEntry("2030-01-01T00:00:00.500000000Z", b"a b")
    assert logs.parse(b"something else") is None


@given(st.lists(st.lists(st.integers(0, 99), max_size=4), min_size=1, max_size=3), st.integers(0, 12))
def test_the_tail_of_a_log_spans_its_files(tmp_path_factory, files, count):
    live = tmp_path_factory.mktemp("log") / "0.log"
    for lines in files:
        logs.rotate(live, 0, 5)
        live.write_text("".join(f"2030-01-01T00:00:00Z stdout F {line}\n" for line in lines))
    everything = [line for lines in files for line in lines]
    assert list(map(int, logs.last_lines(live, count))) == everything[max(len(everything) - count, 0) :]


async def test_a_tail_does_not_grow_while_it_is_read(tmp_path):
    live, line, seen = tmp_path / "0.log", "2030-01-01T00:00:00Z stdout F {}\n", []
    live.write_text(line.format(1) + line.format(2))
    async for entries in logs.read_log(live, LogQuery(tail_lines=1), lambda: True, asyncio.Event()):
        seen += [entry.text for entry in entries]
        live.write_text(line.format(1) + line.format(2) + line.format(3))
    assert seen == [b"2\n"]


def test_rotation_keeps_so_many_files(tmp_path):
    for _ in range(12):
        (tmp_path / "0.log").write_text("full")
        logs.rotate(tmp_path / "0.log", 4, 3)
    assert [file.name for file in logs.rotated(tmp_path / "0.log")] == ["0.log.11", "0.log.12"]


@given(st.text(), st.integers(0, 2**63), st.dictionaries(st.text(), st.text()))
def test_a_message_survives_the_wire(text, number, mapping):
    fields = Fields(pack({1: text, 2: number, 3: pack({1: mapping})}))
    assert (fields.text(1), fields.number(2), fields.message(3).mapping(1)) == (text, number, mapping)


def with_file(tmp_path, **settings):
    (tmp_path / "kubelet.yaml").write_text(json.dumps({"kind": "KubeletConfiguration", **settings}))
    return configured(NodeSettings(name="node"), tmp_path / "kubelet.yaml")


def test_a_harmless_setting_that_wherry_lacks_gets_a_warning(tmp_path):
    settings, [warning] = with_file(tmp_path, maxPods=7, evictionPressureTransitionPeriod="1m30s", kubeAPIQPS=5)
    assert (settings.max_pods, settings.eviction_pressure_transition_seconds) == (7, 90)
    assert "kubeAPIQPS" in warning


@pytest.mark.parametrize(
    "setting",
    [
        {"enableDebuggingHandlers": False},
        {"maxPods": "many"},
        {"evictionHard": {"luck.available": "1"}},
        {"kubeReserved": {"cpu": "some"}},
        {"qosReserved": {"memory": "150%"}},
        {"imageMaximumGCAge": "1m"},
        {"crashLoopBackOff": {"maxContainerRestartPeriod": "6m"}},
    ],
)
def test_a_grave_or_wrong_setting_is_refused_by_name(tmp_path, setting):
    with pytest.raises(ConfigurationError, match=next(iter(setting))):
        with_file(tmp_path, **setting)
