"""Finds the credentials with which an image may be pulled, as upstream's credential providers do."""

import base64
import json
import logging
from collections.abc import AsyncIterator, Iterator, Mapping
from datetime import datetime, timedelta
from pathlib import Path

from wherry.api import durations
from wherry.api.types.core import Secret
from wherry.api.values import Json
from wherry.clock import Clock
from wherry.frozen import Frozen
from wherry.host.processes import run
from wherry.kubelet.configuration import ConfigurationError, read_document
from wherry.kubelet.cri import messages as m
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


class _CredentialProvider(Frozen):
    command: tuple[str, ...]
    variables: Mapping[str, str]
    api_version: str
    patterns: tuple[str, ...]
    cache_seconds: float


def _providers(settings: NodeSettings) -> Iterator[_CredentialProvider]:
    if not (file := settings.image_credential_provider_config):
        return
    try:
        for entry in read_document(Path(file))["providers"]:
            if "tokenAttributes" in entry:
                raise ConfigurationError(f"{file}: wherry cannot hand a provider a token (tokenAttributes)")
            yield _CredentialProvider(
                (str(Path(settings.image_credential_provider_bin_dir, entry["name"])), *entry.get("args", ())),
                {variable["name"]: variable["value"] for variable in entry.get("env", ())},
                entry["apiVersion"],
                tuple(entry["matchImages"]),
                durations.seconds(entry.get("defaultCacheDuration", "0s")),
            )
    except (KeyError, TypeError, ValueError) as error:
        raise ConfigurationError(f"{file} is not a CredentialProviderConfig: look at {error}") from None


class ImageKeyring:
    """The credentials that any pod of the node may use: from its settings, and from credential provider plugins."""

    def __init__(self, settings: NodeSettings, clock: Clock) -> None:
        self._registries = settings.registries
        self._clock = clock
        self._providers = list(_providers(settings))
        self._cache: dict[tuple[int, str], tuple[datetime, Json]] = {}

    async def of(self, repository: str) -> AsyncIterator[m.AuthConfig]:
        if (registry := self._registries.get(repository.partition("/")[0])) and registry.username:
            yield m.AuthConfig(username=registry.username, password=registry.password)
        for index, provider in enumerate(self._providers):
            if any(covers(pattern, repository) for pattern in provider.patterns):
                try:
                    for credentials in _matching(await self._ask(index, repository), repository):
                        yield credentials
                except (OSError, ValueError, AttributeError, TypeError) as error:
                    log.warning("the credential provider %s failed: %s", provider.command[0], error)

    async def _ask(self, index: int, repository: str) -> Json:
        provider = self._providers[index]
        now = self._clock.now()
        keys = {"Image": repository, "Registry": repository.partition("/")[0], "Global": ""}
        self._cache = {key: entry for key, entry in self._cache.items() if entry[0] > now}
        for key in keys.values():
            if cached := self._cache.get((index, key)):
                return cached[1]
        request = {"apiVersion": provider.api_version, "kind": "CredentialProviderRequest", "image": repository}
        outcome = await run(*provider.command, stdin=json.dumps(request).encode(), variables=provider.variables)
        if outcome.code:
            raise OSError(outcome.errors or f"exit code {outcome.code}")
        reply = json.loads(outcome.output)
        seconds = durations.seconds(reply["cacheDuration"]) if reply.get("cacheDuration") else provider.cache_seconds
        entries = reply.get("auth") or {}
        self._cache[index, keys.get(reply.get("cacheKeyType"), repository)] = now + timedelta(seconds=seconds), entries
        return entries
