"""Where shipped logs go."""

import asyncio
import io
import logging
import os
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import aiohttp

from wherry.files import rotate_if_full
from wherry.kubelet.container.runtime import RuntimeFailure
from wherry.kubelet.settings import LogShipping
from wherry.kubelet.shipping.records import LogRecord, as_json_lines, as_otlp
from wherry.pki import tls
from wherry.wire.http_proxy import proxy_for

log = logging.getLogger(__name__)
Sink = Callable[[Sequence[LogRecord]], Awaitable[None]]
"""Raises OSError if it should be tried again."""

MOST_FILE_BYTES, _FILE_BACKUPS = 100 * 2**20, 5
_SECONDS = 30
_NOT_RETRIED = (400, 413)  # The fault is in these very records, which would hold up all later ones.


@asynccontextmanager
async def open_sink(settings: LogShipping) -> AsyncIterator[Sink]:
    """Open the file or the receiver that the settings name. Raises RuntimeFailure."""

    async def append(records: Sequence[LogRecord]) -> None:
        await asyncio.to_thread(_append, settings.file, records)

    try:
        if settings.file:
            await append(())
        trust = tls.trusting(await asyncio.to_thread(Path(settings.ca_file).read_bytes) if settings.ca_file else b"")
    except (OSError, ValueError) as error:
        raise RuntimeFailure(f"cannot ship logs: {error}. Check node.ship-logs") from None
    if settings.file:
        yield append
        return
    headers = {**settings.headers, "Content-Type": "application/json"}
    async with aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(total=_SECONDS)) as session:
        yield partial(_post, session, settings.otlp, trust)


def _append(path: str, records: Sequence[LogRecord]) -> None:
    """Append records to a file. The file is opened each time, so that it can be rotated by a mere rename."""
    lines = as_json_lines(records)
    rotate_if_full(Path(path), len(lines), MOST_FILE_BYTES, _FILE_BACKUPS)
    with open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        size = file.tell()
        if file.write(lines) < len(lines):
            file.truncate(size)
            raise OSError(f"there is no more room for {path}")
        os.fsync(file.fileno())


async def _post(session: aiohttp.ClientSession, url: str, trust: ssl.SSLContext, records: Sequence[LogRecord]) -> None:
    body = io.BytesIO(await asyncio.to_thread(as_otlp, records))
    try:
        async with session.post(url, data=body, ssl=trust, allow_redirects=False, proxy=proxy_for(url)) as reply:
            answer = f"the receiver answered {reply.status}: {await reply.content.read(200)!r}"
    except aiohttp.ClientHttpProxyError as error:  # Its own text has the proxy's URL, with any password.
        raise OSError(f"the proxy answered {error.status}") from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise OSError(str(error) or "the receiver did not answer in time") from None
    if reply.status in _NOT_RETRIED:
        log.warning("%d lines of logs are dropped, because %s", len(records), answer)
    elif reply.status // 100 != 2:
        raise OSError(answer)
