"""Queries for the machine's logs. A script stands in for the journal."""

import os
import sys

import pytest
from yarl import URL

from wherry import ApiError

if sys.platform != "linux":
    pytest.skip("only Linux has real nodes", allow_module_level=True)

from wherry.kubelet.node_logs import logs_for


@pytest.fixture
def ask(tmp_path, monkeypatch):
    (tmp_path / "journalctl").write_text('#!/bin/sh\ncase $1 in --field=*) echo sshd.service;; *) echo "$@";; esac')
    (tmp_path / "journalctl").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    (tmp_path / "log").mkdir()
    (tmp_path / "log/app.log").write_text("from a file")
    (tmp_path / "log/link").symlink_to(tmp_path / "journalctl")

    def ask(text):
        query = URL(f"/?{text}").query
        return logs_for(query.getall("query", []), query, tmp_path / "log")

    return ask


async def test_a_log_comes_from_the_journal_or_else_from_a_file(ask):
    said = await ask("query=sshd&tailLines=5&pattern=-x&sinceTime=1970-01-01T00:01:00Z")
    assert said.split()[-4:] == [b"--unit=sshd", b"--since=@60", b"--lines=5", b"--grep=-x"]
    assert await ask("query=app") == await ask("query=/app.log") == b"from a file"


@pytest.mark.parametrize(
    ("query", "code"),
    [
        ("query=../journalctl", 404),
        ("query=link", 404),
        ("", 400),
        ("query=sshd&tailLines=x", 400),
        ("query=app&boot=0", 400),
    ],
)
async def test_a_query_that_cannot_be_answered_is_refused(ask, query, code):
    with pytest.raises(ApiError) as refusal:
        await ask(query)
    assert refusal.value.code == code
