"""`Source`: the API server that is being copied. It can send nothing but GET, and sends one at a time."""

import asyncio
from collections.abc import Mapping
from typing import Self

import aiohttp
import msgspec
from aiohttp_socks import ProxyConnectionError, ProxyConnector, ProxyError, ProxyTimeoutError

from wherry.api.errors import ApiError
from wherry.api.values import Json
from wherry.api.version import WHERRY
from wherry.backoff import back_off
from wherry.clock import RealClock
from wherry.pki.contexts import KubeconfigError, KubeContext
from wherry.snapshots.contents import SnapshotError
from wherry.snapshots.credentials import credentials
from wherry.tasks import Tasks
from wherry.wire.http_proxy import proxy_for

_ATTEMPTS, _MOST_SILENCES, _LONGEST_WAIT = 6, 2, 10
_BUSY, _ATTEMPTS_AT_A_FAULT = (429, 502, 503, 504), 3
_TIMEOUT = aiohttp.ClientTimeout(total=120, sock_connect=10, sock_read=65)  # A server gives up after 60 seconds.
_NO_ANSWER = (aiohttp.ClientError, OSError, ProxyError, ProxyConnectionError, ProxyTimeoutError)


class Source:
    def __init__(self, context: KubeContext) -> None:
        self._context, self._url = context, context.server
        self._credentials = credentials(context)
        self._proxy = context.cluster.text("proxy-url") or proxy_for(self._url)
        self._tasks = Tasks(RealClock())

    async def __aenter__(self) -> Self:
        connector = None
        if self._proxy and self._proxy.startswith("socks"):
            try:
                connector, self._proxy = ProxyConnector.from_url(self._proxy), None
            except ValueError:  # Its text would show the proxy's password.
                raise KubeconfigError("the proxy's URL must be like socks5://host:port") from None
        headers = {"Accept": "application/json", "User-Agent": f"wherry-snapshot/{WHERRY}"}
        self._session = aiohttp.ClientSession(connector=connector, headers=headers, timeout=_TIMEOUT)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def get(self, path: str, query: Mapping[str, str] | None = None) -> Json:
        """Return a reply. Raises ApiError for a refusal of this path, and SnapshotError if no path would do better."""
        silences, has_logged_in_again = 0, False
        for attempt in range(1, _ATTEMPTS + 1):
            wait = back_off(attempt, first=0.25, longest=_LONGEST_WAIT)
            try:
                code, retry_after, body = await self._send(path, query or {})
            except (aiohttp.ClientSSLError, ValueError) as error:
                raise SnapshotError(f"cannot reach {self._url}: {error}") from None
            except _NO_ANSWER as error:
                problem = f"cannot reach {self._url}: {_cause(error)}"
                silences += isinstance(error, TimeoutError)
            else:
                if code == 200:
                    return self._parsed(path, body)
                if code == 401 and not has_logged_in_again:  # A plugin's token may have expired meanwhile.
                    self._credentials, has_logged_in_again = await asyncio.to_thread(credentials, self._context), True
                    continue
                if code not in (401, *_BUSY) and (code != 500 or attempt >= _ATTEMPTS_AT_A_FAULT):
                    raise ApiError(code, _message(body))
                problem = self._problem(code, path, body)
                wait = max(wait, min(retry_after, _LONGEST_WAIT))
            if attempt == _ATTEMPTS or silences == _MOST_SILENCES:
                break
            await self._tasks.sleep(wait)
        raise SnapshotError(f"{problem} (tried {attempt} times)")

    async def _send(self, path: str, query: Mapping[str, str]) -> tuple[int, int, bytes]:
        is_tls = self._url.startswith("https:")
        async with self._session.get(
            self._url + path,
            params=query,
            headers=self._credentials.headers if is_tls else None,  # As kubectl, it sends no credentials in the clear.
            ssl=self._credentials.tls,
            server_hostname=(is_tls and self._context.cluster.text("tls-server-name")) or None,
            proxy=self._proxy,
            allow_redirects=False,
        ) as response:
            retry_after = response.headers.get("Retry-After", "")
            return response.status, int(retry_after[:6]) if retry_after.isdecimal() else 0, await response.read()

    def _parsed(self, path: str, body: bytes) -> Json:
        try:
            return msgspec.json.decode(body, type=dict[str, Json])
        except msgspec.DecodeError as error:
            raise SnapshotError(f"{self._url} does not answer {path} as Kubernetes does: {error}") from None

    def _problem(self, code: int, path: str, body: bytes) -> str:
        """Describe a refusal that may pass. That of the credentials will not."""
        if code == 401:
            raise SnapshotError(f"{self._url} does not accept the kubeconfig's credentials")
        what = "throttles the requests" if code == 429 else f"answers {code}"
        return f"{self._url} {what} for {path}: {_message(body)}"


def _cause(error: BaseException) -> str:
    if isinstance(error, aiohttp.ClientHttpProxyError):  # Its own text has the proxy's URL, with any password.
        return f"the proxy answered {error.status}"
    return "it does not answer in time" if isinstance(error, TimeoutError) else str(error) or type(error).__name__


class _Status(msgspec.Struct):
    message: str


def _message(body: bytes) -> str:
    try:
        return msgspec.json.decode(body, type=_Status).message[:300]
    except msgspec.DecodeError:
        return body[:300].decode(errors="replace").strip()
