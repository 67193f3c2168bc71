"""Follows the tutorial on operators as its reader does, from a first test to a fixed bug."""

import re
from pathlib import Path

from tests import forking
from tests.sampling import examples

ROOT = Path(__file__).parents[1]
TEXT = (ROOT / "docs" / "tutorial-operator.md").read_text()


def run_pytest(folder, *arguments):
    return forking.run_pytest("test_blog.py", *arguments, cwd=folder).stdout


def test_the_tutorial_finds_replays_and_fixes_a_bug(tmp_path):
    first_test, with_bug, exploring, replaying, fixed = re.findall(r"```python\n(.*?)```", TEXT, re.DOTALL)
    (report,) = re.findall(r"```text\n(.*?)```", TEXT, re.DOTALL)
    brief = f"explore=True, budget={examples(4)}, workers=1"  # The rest only takes longer.
    exploring = exploring.replace("explore=True", brief)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "test_blog.py").write_text("\n\n".join((first_test, exploring, replaying)))

    (tmp_path / "announce.py").write_text(with_bug)
    output = run_pytest(tmp_path)
    assert report in output, output
    assert report.partition("\n\n  Replay")[0] in (ROOT / "README.md").read_text()
    assert "test_replay - AssertionError: assert 2 == 1" in output
    assert " 2 failed, 1 passed" in output

    (tmp_path / "announce.py").write_text(fixed)
    output = run_pytest(tmp_path, "-k", "announcing or replay")
    assert "the plan no longer fits" in output, output
    assert " 2 passed, 1 deselected, 1 error" in output
