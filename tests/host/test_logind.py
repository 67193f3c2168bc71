"""Hearing of a shutdown. Scripts stand in for systemd's programs."""

import asyncio
import os
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="systemd runs only on Linux")

INHIBIT = 'echo "$1 $2" >"${0%/*}/held"; shift 4; exec "$@"'
BUSCTL = """cd "${0%/*}"
if [ "$1" = monitor ]; then exec cat signals; fi
echo '{"data": [{"type": "b", "data": '"$(cat preparing)"'}]}'
echo >asked
"""


async def test_only_logind_itself_can_say_that_the_machine_shuts_down(tmp_path, monkeypatch):
    from wherry.host import logind

    for name, script in (("systemd-inhibit", INHIBIT), ("busctl", BUSCTL)):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}")
        (tmp_path / name).chmod(0o755)
    for name in ("signals", "asked"):
        os.mkfifo(tmp_path / name)
    (tmp_path / "preparing").write_text("false")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    async with logind.delaying_shutdown() as shutdown:
        waiting = asyncio.create_task(shutdown())
        with await asyncio.to_thread((tmp_path / "signals").open, "wb", 0) as signals:
            await asyncio.to_thread((tmp_path / "asked").read_text)
            signals.write(b"forged\n")
            await asyncio.to_thread((tmp_path / "asked").read_text)
            assert not waiting.done()
            (tmp_path / "preparing").write_text("true")
            signals.write(b"true\n")
            await asyncio.to_thread((tmp_path / "asked").read_text)
            await waiting
    assert (tmp_path / "held").read_text() == "--what=shutdown --mode=delay\n"
