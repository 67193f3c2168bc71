"""Lets a caller act as another user, if it is authorized for each attribute that it assumes."""

from collections.abc import Iterable
from urllib.parse import unquote

from wherry.api import errors
from wherry.api.requests import User
from wherry.server.authn.serviceaccounts import account_groups, account_of
from wherry.server.chains.authorization import ANONYMOUS, AUTHENTICATED, AccessAttributes, UnionAuthorizer

_PREFIX = "impersonate-"
_GROUP = "authentication.k8s.io"


async def impersonated(caller: User, headers: Iterable[tuple[str, str]], authorizer: UnionAuthorizer) -> User:
    asked: dict[str, list[str]] = {}
    for header, value in headers:
        if header[0] in "Ii" and header.lower().startswith(_PREFIX):
            asked.setdefault(header.lower().removeprefix(_PREFIX), []).append(value)
    if not asked:
        return caller
    name = asked.get("user", [""])[0]
    uid = asked.get("uid", [""])[0]
    groups = asked.get("group", [])
    if not name:
        raise errors.bad_request("impersonating a group, a UID or extras needs Impersonate-User too")
    extra = {
        unquote(key.removeprefix("extra-")): tuple(values) for key, values in asked.items() if key.startswith("extra-")
    }

    account = account_of(name)
    parts = [("", "serviceaccounts", "", *account) if account else ("", "users", "", "", name)]
    parts += [("", "groups", "", "", group) for group in groups]
    parts += [(_GROUP, "userextras", key, "", value) for key, values in extra.items() for value in values]
    parts += [(_GROUP, "uids", "", "", uid)] if uid else []
    for group, resource, subresource, namespace, value in parts:
        await authorizer.require(
            caller, AccessAttributes("impersonate", group, "v1", resource, subresource, namespace, value)
        )

    groups = groups or list(account_groups(account[0]) if account else ())
    if not {AUTHENTICATED, *ANONYMOUS.groups} & set(groups):
        groups += ANONYMOUS.groups if name == ANONYMOUS.name else [AUTHENTICATED]
    return User(name, tuple(groups), uid, extra)
