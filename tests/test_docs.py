"""The manual's Python runs, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from tests import forking

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)
    text = page.read_text()
    # The tutorial's tests are meant to fail at first, so a test of its own follows it.
    snippets = [] if page.stem == "tutorial-operator" else re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    for snippet in snippets:
        exec(snippet, {})
    if tests := [snippet for snippet in snippets if "def test_" in snippet]:
        (tmp_path / "test_snippets.py").write_text("\n".join(tests))
        done = forking.run_pytest("-q", tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr

    assert [target for target in re.findall(r"\]\(([\w./-]+)[#)]", text) if not (page.parent / target).exists()] == []


def test_each_guarantee_names_a_test_that_exists():
    named = set(re.findall(r"`(test_\w+)`", (ROOT / "docs" / "reliability.md").read_text()))
    written = {name for file in ROOT.glob("tests/**/*.py") for name in re.findall(r"def (test_\w+)", file.read_text())}
    assert named
    assert not named - written
