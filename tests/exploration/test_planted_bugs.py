import shutil

import pytest

import wherry
from tests.exploration.planted_bugs import BUGS, INSTALL, build_go, scenario
from tests.needs import require


@pytest.fixture(scope="module")
def go_program(tmp_path_factory):
    require(shutil.which("go"), "this needs Go")
    return build_go(tmp_path_factory.mktemp("go"))


@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_shows_under_its_plan(name, request):
    bug = BUGS[name]
    program = request.getfixturevalue("go_program") if bug.language == "go" else None

    report = wherry.explore(scenario(name, is_fixed=False, go_program=program), apply=INSTALL, plan=bug.plan)

    assert [failure.reason for failure in report.failures] == [bug.reason]
