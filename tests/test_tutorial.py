"""Follows the tutorial on operators as its reader does, from a first test to a fixed bug."""

import re
from pathlib import Path

from tests import forking
from tests.sampling import examples

ROOT = Path(__file__).parents[1]
TEXT = (ROOT / "docs" / "tutorial-operator.md").read_text()


def test_the_tutorial_finds_replays_and_fixes_a_bug(tmp_path):
    first_test, with_bug, exploring, replaying, fixed = re.findall(r"```python\n(.*?)```", TEXT, re.DOTALL)
    (report,) = re.findall(r"```text\n(.*?)```", TEXT, re.DOTALL)
    brief = f"explore=True, budget={examples(4)}, workers=1"  # The rest only takes longer.
    tests = "\n\n".join((first_test, exploring.replace("explore=True", brief), replaying))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "announce.py").write_text(with_bug)
    (tmp_path / "test_blog.py").write_text(tests)
    (tmp_path / "fixed.py").write_text(fixed)
    (tmp_path / "test_fixed.py").write_text(tests.replace("announce.py", "fixed.py"))

    # One run has both the operator's versions, so that kopf is imported once.
    fixed_tests = "test_fixed.py::test_announcing", "test_fixed.py::test_replay"
    output = forking.run_pytest("-v", "test_blog.py", *fixed_tests, cwd=tmp_path).stdout

    assert re.findall(r"(?m)^test_(\w+)\.py::test_(\w+) (\w+)", output) == [
        ("blog", "a_website_outlives_a_node", "PASSED"),
        ("blog", "announcing", "FAILED"),
        ("blog", "replay", "FAILED"),
        ("fixed", "announcing", "PASSED"),
        ("fixed", "replay", "PASSED"),
        ("fixed", "replay", "ERROR"),
    ], output
    assert report in output, output
    assert report.partition("\n\n  Replay")[0] in (ROOT / "README.md").read_text()
    assert "test_replay - AssertionError: assert 2 == 1" in output
    assert "the plan no longer fits" in output, output
