"""HTTP responses: headers, warnings, compression, and streaming what is large."""

import hashlib
import zlib
from collections.abc import Iterable, Iterator

import msgspec
from aiohttp import web

from wherry.api.errors import ApiError
from wherry.api.values import Struct
from wherry.clock import checkpoint
from wherry.server.http.negotiation import JSON, negotiate
from wherry.server.http.rendering import PAUSE, render
from wherry.server.http.routes import is_on

_CHUNK_BYTES = 2**17  # Also the size from which a reply is compressed.
_MOST_WARNING_CHARACTERS = 4096  # Of all together.
_SHORTENED_WARNING = 256


def _limited(warnings: Iterable[str]) -> Iterator[str]:
    """Yield the distinct warnings. If together they are too long, shorten each and drop what still does not fit."""
    distinct = list(dict.fromkeys(warnings))
    if sum(map(len, distinct)) <= _MOST_WARNING_CHARACTERS:
        yield from distinct
        return
    written = 0
    for warning in distinct:
        if written < _MOST_WARNING_CHARACTERS:
            yield warning[:_SHORTENED_WARNING]
            written += min(len(warning), _SHORTENED_WARNING)


def headers(media: str, warnings: Iterable[str] = ()) -> list[tuple[str, str]]:
    found = [("Content-Type", media), ("Cache-Control", "no-cache, private")]
    for warning in _limited(warnings) if warnings else ():
        text = "".join(c if c.isprintable() else " " for c in warning)
        found.append(("Warning", '299 - "{}"'.format(text.replace("\\", "\\\\").replace('"', '\\"'))))
    return found


async def _next_chunk(pieces: Iterator[bytes]) -> bytes:
    """Gather pieces until they fill a chunk. A smaller chunk is the last."""
    gathered, size = [], 0
    for piece in pieces:
        if piece == PAUSE:
            await checkpoint()
        gathered.append(piece)
        size += len(piece)
        if size >= _CHUNK_BYTES:
            break
    return b"".join(gathered)


async def send(
    http: web.BaseRequest, pieces: Iterable[bytes], media: str, code: int = 200, warnings: Iterable[str] = ()
) -> web.StreamResponse:
    if media.startswith(JSON) and is_on(http.query.get("pretty")):
        pieces = [msgspec.json.format(b"".join(pieces)), b"\n"]
    remaining = iter(pieces)
    chunk = await _next_chunk(remaining)
    if len(chunk) < _CHUNK_BYTES:
        return web.Response(body=chunk, status=code, headers=headers(media, warnings))
    response = web.StreamResponse(status=code, headers=headers(media, warnings))
    gzip = zlib.compressobj(1, wbits=31) if "gzip" in http.headers.get("Accept-Encoding", "") else None
    if gzip:
        response.headers.update({"Content-Encoding": "gzip", "Vary": "Accept-Encoding"})
    await response.prepare(http)
    while chunk:
        await response.write(gzip.compress(chunk) if gzip else chunk)
        await checkpoint()
        chunk = await _next_chunk(remaining)
    await response.write_eof(gzip.flush() if gzip else b"")
    return response


async def send_struct(http: web.BaseRequest, value: Struct) -> web.StreamResponse:
    media = negotiate(http.headers.get("Accept", "")).media
    return await send(http, [render(value, media)], media)


def refusal(http: web.BaseRequest, error: ApiError, warnings: Iterable[str] = ()) -> web.Response:
    try:
        media = negotiate(http.headers.get("Accept", "")).media
    except ApiError:
        media = JSON
    response = web.Response(body=render(error.status(), media), status=error.code, headers=headers(media, warnings))
    if error.details and error.details.retry_after_seconds:
        response.headers["Retry-After"] = str(error.details.retry_after_seconds)
    return response


def text(body: str, code: int = 200) -> web.Response:
    return web.Response(text=body, status=code, headers={"X-Content-Type-Options": "nosniff"})


def entity_tag(body: bytes) -> str:
    return f'"{hashlib.sha256(body).hexdigest().upper()}"'


async def cacheable(http: web.BaseRequest, body: bytes, media: str, tag: str = "") -> web.StreamResponse:
    """Send a document, unless the client has it. A caller that keeps a large one keeps its `entity_tag` too."""
    marks = {"ETag": tag or entity_tag(body), "Vary": "Accept"}
    if http.headers.get("If-None-Match") == marks["ETag"]:
        return web.Response(status=304, headers=marks)
    marks |= {"Content-Type": media, "Cache-Control": "public"}
    if len(body) < _CHUNK_BYTES or http.method == "HEAD":
        return web.Response(body=body, headers=marks)
    response = web.StreamResponse(headers=marks)
    response.content_length = len(body)
    await response.prepare(http)
    for start in range(0, len(body), _CHUNK_BYTES):
        await response.write(body[start : start + _CHUNK_BYTES])
        await checkpoint()
    await response.write_eof()
    return response
