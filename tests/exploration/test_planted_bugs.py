import pytest

import wherry
from tests.exploration.planted_bugs import BUGS, INSTALL, build_go, scenario


@pytest.fixture(scope="module")
def go_program(go, tmp_path_factory):
    return build_go(tmp_path_factory.mktemp("go"))


@pytest.mark.parametrize("name", [name for name, bug in BUGS.items() if bug.language != "go"])
def test_a_bug_in_python_shows_under_its_plan(name):
    check(name)


@pytest.mark.parametrize("name", [name for name, bug in BUGS.items() if bug.language == "go"])
def test_a_bug_in_go_shows_under_its_plan(name, go_program):
    check(name, go_program)


def check(name, program=None):
    bug = BUGS[name]

    report = wherry.explore(scenario(name, is_fixed=False, go_program=program), apply=INSTALL, plan=bug.plan)

    assert [failure.reason for failure in report.failures] == [bug.reason]
