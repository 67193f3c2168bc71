"""Tokens that a file lists, one a line: `token,user,uid,"group,group"`."""

import csv
import hashlib
from collections.abc import Sequence

from wherry.api.requests import User
from wherry.server.chains.authentication import Identity


def _digest(token: str) -> bytes:
    """Hash a token, so that the time of a look-up tells nothing about the known ones."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


class TokenFile:
    def __init__(self, content: bytes) -> None:
        """Parse the file's content. Raises ValueError."""
        self._users: dict[bytes, User] = {}
        for number, line in enumerate(content.decode().splitlines(), 1):
            if not (row := next(csv.reader([line]), None)):
                continue
            if not (3 <= len(row) <= 4 and row[0] and row[1]):
                raise ValueError(f'line {number}: write token,user,uid or token,user,uid,"group,group"')
            if _digest(row[0]) in self._users:
                raise ValueError(f"line {number}: an earlier line has the same token")
            self._users[_digest(row[0])] = User(row[1], tuple(filter(None, "".join(row[3:]).split(","))), row[2])

    async def identify(self, token: str, audiences: Sequence[str]) -> Identity | None:
        user = self._users.get(_digest(token))
        return Identity(user) if user else None
