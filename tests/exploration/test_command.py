import json
import shlex
import sys

import pytest

from tests.exploration.planted_bugs import INSTALL, PLANTED, database
from wherry import cli

OPERATOR = ["--", sys.executable, str(PLANTED / "with_threads.py"), "swallowed-error"]


@pytest.fixture
def steps(tmp_path):
    (step := tmp_path / "my step.json").write_text(json.dumps(database(1)))
    return ["explore", "--apply", str(INSTALL), "--nodes", "0", "--step", str(step), "--advance", "5s"]


def test_a_failure_exits_1_and_its_line_replays_it_until_it_is_fixed(steps, capsys, monkeypatch):
    assert cli.main([*steps, "--budget", "3", "--workers", "1", "--output", "json", *OPERATOR]) == 1
    (failure,) = json.loads(capsys.readouterr().out)["failures"]
    assert failure["summary"] == "ConfigMap default/db is missing"

    _, *replay = shlex.split(failure["story"].rpartition("Replay it with: ")[2])
    monkeypatch.setenv("FIXED", "1")
    assert cli.main(replay) == 0
    assert capsys.readouterr().out == "4 runs found no failures.\n"


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--", sys.executable, "-c", "raise SystemExit('no config')"], "exited with code 1"),
        (["--", "./no-such-manager"], "no-such-manager"),
        (["--step", "absent.yaml", *OPERATOR], "absent.yaml"),
        (["--advance", "soon", *OPERATOR], "soon"),
        (["--plan", "crash", *OPERATOR], "no part of a plan"),
    ],
)
def test_it_exits_2_with_the_cause_if_it_cannot_tell(steps, capsys, arguments, says):
    assert cli.main([*steps, *arguments]) == 2
    assert says in capsys.readouterr().err
