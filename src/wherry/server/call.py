"""The state of a request while it is served, and its outcome."""

from contextlib import ExitStack
from typing import Literal

from msgspec import Struct, field

from wherry.api.requests import Request, User
from wherry.api.types.meta import Status
from wherry.frozen import Frozen
from wherry.kinds.as_sent import Details
from wherry.store.entry import Entry

_MOST_NOTICES = 100
Origin = Literal["component", "function", "outside"]  # A built-in component, a user's function, or neither.


class Call(Struct):
    """A request with its caller, and what the server collects while serving it."""

    request: Request
    user: User
    origin: Origin = "outside"
    warnings: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)  # Of unknown and duplicate fields in what the caller sent.
    details: Details = field(default_factory=dict)  # What the caller sent that its decoded object does not show.
    annotations: dict[str, str] = field(default_factory=dict)  # For the audit log.
    holds: ExitStack = field(default_factory=ExitStack)  # What admission keeps until the write is stored, or fails.
    size: int = 0  # Of the body, in bytes.
    body: bytes = b""  # Only for a kind whose spelling counts.
    stale_revision: int = 0  # From which an injected fault has a list or a watch answered.

    def notice(self, text: str) -> None:
        if len(self.notices) < _MOST_NOTICES and text not in self.notices:
            self.notices.append(text)


class Outcome(Frozen):
    reply: Entry | Status
    code: int = 200
