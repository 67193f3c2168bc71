"""The ways in from outside: a loopback port, and kubeconfigs that lead to it."""

import secrets
import socket
import tempfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from wherry.api.requests import User
from wherry.api.types.core import ServiceAccount
from wherry.assembly import listening
from wherry.assembly.control_plane import ControlPlane
from wherry.files import write_private
from wherry.frozen import replace
from wherry.pki.kubeconfig import Kubeconfig
from wherry.server.authn.serviceaccounts import account_groups, account_of, account_user
from wherry.server.chains.authentication import AuthenticationError, Identity
from wherry.server.chains.authorization import MASTERS
from wherry.server.egress.outbound import Target

if TYPE_CHECKING:
    from wherry.cluster.auto_advance import AutoAdvance


def _namespace_of(user: User) -> str:
    return key[0] if (key := account_of(user.name)) else ""


class Access:
    """Gives out kubeconfigs. Their tokens last as long as the cluster, wherever the clock is moved."""

    def __init__(
        self, plane: ControlPlane, port: int = 0, clock: "AutoAdvance | None" = None, parent: Path | None = None
    ) -> None:
        """Take the `port` at which the control plane already serves.

        Without one, a port opens when it is first needed, and a `clock` hears who waits there. Kubeconfigs go
        below `parent`, or else the system's temporary folder.
        """
        self._plane, self._port, self._clock, self._parent = plane, port, clock, parent
        self._users: dict[str, User] = {}

    def address(self) -> Target:
        plane = self._plane
        if not self._port:
            listener = plane.stack.enter_context(listening.bind(plane.settings))
            self._port = listener.getsockname()[1]
            plane.tasks.spawn(self._serve(listener), "start of the listener")  # Until then, callers queue.
        return Target(listening.local_address(plane.settings), self._port)

    async def _serve(self, listener: socket.socket) -> None:
        await self._plane.serve(listener, handler=self._clock.observing(self._plane.handler) if self._clock else None)

    @property
    def _server(self) -> str:
        return f"https://{self.address()}"

    @cached_property
    def _folder(self) -> Path:
        return Path(self._plane.stack.enter_context(tempfile.TemporaryDirectory(prefix="wherry-", dir=self._parent)))

    @cached_property
    def kubeconfig(self) -> Path:
        return self._write("kubeconfig", listening.kubeconfig(self._plane.keyring.authority(), self._server))

    def _write(self, name: str, config: Kubeconfig) -> Path:
        write_private(self._folder / name, config.text())
        return self._folder / name

    async def kubeconfig_for(self, user: str | None, groups: Sequence[str], service_account: str | None) -> Path:
        if bool(user) == bool(service_account) or (service_account and groups):
            raise ValueError("give either user, with any groups, or service_account")
        who = User(user or "", (groups,) if isinstance(groups, str) else tuple(groups))
        if key := account_of(who.name):
            who = replace(who, groups=(*who.groups, *account_groups(key[0])))
        if service_account:
            who = await self._account(service_account)
        authority = self._plane.keyring.authority().certificate
        config = Kubeconfig(self._server, authority, token=self._token_for(who), namespace=_namespace_of(who))
        return self._write(f"kubeconfig-{len(self._users)}", config)

    async def for_operator(self, name: str, service_account: str | None) -> tuple[str, str, str]:
        """Return an operator's user name, token and namespace. Without a service account it may do anything."""
        who = await self._account(service_account) if service_account else User(f"wherry:operator:{name}", (MASTERS,))
        return who.name, self._token_for(who), _namespace_of(who) or "default"

    async def _account(self, named: str) -> User:
        namespace, _, name = named.removeprefix("system:serviceaccount:").replace(":", "/").rpartition("/")
        account = await self._plane.client.get(ServiceAccount, name, namespace or "default")
        return replace(account_user(*account.key), uid=account.metadata.uid)

    def _token_for(self, who: User) -> str:
        if not self._users:
            self._plane.server.authenticator.sources.insert(0, self)
        self._users[token := secrets.token_hex(32)] = who
        return token

    async def identify(self, token: str, audiences: Sequence[str]) -> Identity | None:
        user = self._users.get(token)
        if user and user.uid and (key := account_of(user.name)):
            account = self._plane.server.registry.peek(ServiceAccount, key[1], key[0])
            if not account or account.metadata.uid != user.uid:
                raise AuthenticationError(f"the token's ServiceAccount {key[1]} is gone")
        return Identity(user) if user else None
