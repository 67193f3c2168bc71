"""Finds the credentials with which an image may be pulled, as upstream's credential providers do."""

import base64
import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from wherry.api.errors import ApiError
from wherry.api.types.core import Pod, Secret
from wherry.api.values import Json
from wherry.client.base import Client
from wherry.clock import Clock
from wherry.kubelet.cri import messages as m
from wherry.kubelet.images.providers import CredentialProvider, provider_configs
from wherry.kubelet.images.pull_records import Proof
from wherry.kubelet.images.references import covers
from wherry.kubelet.settings import NodeSettings

log = logging.getLogger(__name__)


def _matching(entries: Mapping[str, Json], repository: str) -> Iterator[m.AuthConfig]:
    """Yield the entries of a Docker configuration's `auths` that match, the most specific first."""
    for pattern in sorted(entries, key=len, reverse=True):
        if covers(pattern, repository):
            entry = entries[pattern]
            name, _, password = base64.b64decode(entry.get("auth", "")).decode().partition(":")
            yield m.AuthConfig(
                username=str(name or entry.get("username", "")),
                password=str(password or entry.get("password", "")),
                identity_token=str(entry.get("identitytoken", "")),
            )


def secret_credentials(secret: Secret, repository: str) -> list[m.AuthConfig]:
    """Return a pull Secret's credentials for a repository. Raises ValueError."""
    try:
        if ".dockerconfigjson" in secret.data:
            return list(_matching(json.loads(secret.data[".dockerconfigjson"]).get("auths", {}), repository))
        return list(_matching(json.loads(secret.data[".dockercfg"]), repository))
    except (KeyError, TypeError, AttributeError, ValueError):
        raise ValueError(f"the Secret {secret.metadata.name} holds no Docker configuration") from None


class Login(NamedTuple):
    """Credentials, with what a pod must have to use an image that was pulled with them."""

    credentials: m.AuthConfig | None
    proof: Proof | None = None  # None where every pod of the node could have pulled it.


class ImageKeyring:
    """The credentials that the node finds for a pod: in its settings, and through credential provider plugins."""

    def __init__(self, settings: NodeSettings, client: Client, clock: Clock) -> None:
        self._registries = settings.registries
        self._providers = [CredentialProvider(config, client, clock) for config in provider_configs(settings)]

    def _serving(self, pod: Pod, repository: str) -> list[CredentialProvider]:
        return [provider for provider in self._providers if provider.serves(pod, repository)]

    async def logins(self, pod: Pod, repository: str) -> tuple[list[Login], list[str]]:
        """Return the credentials to try, and what went wrong with any provider."""
        logins, problems = [], []
        if (registry := self._registries.get(repository.partition("/")[0])) and registry.username:
            logins.append(Login(m.AuthConfig(username=registry.username, password=registry.password)))
        for provider in self._serving(pod, repository):
            try:
                account = await provider.account_of(pod)
                found = _matching(await provider.ask(pod, account, repository), repository)
                logins += [Login(credentials, account.metadata.uid if account else None) for credentials in found]
            except (OSError, ApiError, ValueError, AttributeError, TypeError) as error:
                log.warning("the credential provider %s failed: %s", provider.name, error)
                # What a provider prints is for the node's administrator, and not for the pod's events.
                cause = "see the node's log" if isinstance(error, OSError) else error
                problems.append(f"the credential provider {provider.name} failed: {cause}")
        return logins, problems

    async def proofs(self, pod: Pod, repository: str) -> list[Proof]:
        """Return the UID of the pod's service account, if a provider would be asked in its name."""
        for provider in self._serving(pod, repository):
            with suppress(ApiError):
                if account := await provider.account_of(pod):
                    return [account.metadata.uid]
        return []
