"""What the comparison forgives, and what it must not."""

import pytest

from tests.needs import require
from tools.parity import DATA, Failure
from tools.parity.cases import Step, load
from tools.parity.normalise import Normaliser
from tools.parity.server import Reply
from tools.parity.trees import first_difference, select


def view(status, body):
    return Normaliser("0123456789").view(Step("POST", "/"), Reply(status, "application/json", [], body))


def refusal(message, field):
    causes = [{"field": field, "reason": "FieldValueInvalid", "message": message}]
    return view(422, {"kind": "Status", "code": 422, "message": message, "details": {"causes": causes}})


def test_made_up_values_are_forgiven_but_not_their_absence():
    one = view(201, {"metadata": {"resourceVersion": "5", "creationTimestamp": "2031-01-01T00:00:00Z"}})
    other = view(201, {"metadata": {"resourceVersion": "77", "creationTimestamp": "2032-02-02T00:00:00Z"}})

    assert first_difference(one, other) is None
    assert "creationTimestamp" in first_difference(one, view(201, {"metadata": {"resourceVersion": "5"}}))


def test_a_refusal_may_differ_in_words_but_not_in_fields():
    assert refusal("ours", "spec.a") == refusal("theirs", "spec.a")
    assert refusal("ours", "spec.a") != refusal("ours", "spec.b")


@pytest.mark.parametrize(("one", "other"), [(1, True), (1, 1.0), ([1], [1, 1]), ({"a": None}, {}), ([1, 2], [2, 1])])
def test_near_misses_differ(one, other):
    assert first_difference(one, other)


@pytest.mark.parametrize(("path", "found"), [("a.*.b", [1, 2]), ("a.b=2.c", [3]), ("a.#", [2]), ("a.0.c", [])])
def test_paths_select(path, found):
    assert select({"a": [{"b": 1}, {"b": 2, "c": 3}]}, path) == found


def test_every_case_loads():
    cases, manifests = load([DATA / "cases", DATA / "newer-etcd.yaml"])

    assert cases
    assert not manifests


def test_a_mistyped_step_is_named(tmp_path):
    (tmp_path / "cases.yaml").write_text("a case: [POST deplyo]")

    with pytest.raises(Failure, match="POST deplyo"):
        load([tmp_path])


@pytest.mark.parametrize(("ci", "outcome"), [("true", pytest.fail.Exception), ("", pytest.skip.Exception)])
def test_an_unmet_need_skips_except_in_ci(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)

    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception), match="no kubectl") as raised:
        require(False, "no kubectl")
    assert raised.type is outcome
