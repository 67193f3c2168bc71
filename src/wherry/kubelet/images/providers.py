"""Asks credential provider plugins for the credentials of registries, and keeps their answers."""

import json
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

import msgspec

from wherry.api import durations
from wherry.api.types.core import Pod, ServiceAccount
from wherry.api.values import Json
from wherry.client.base import Client
from wherry.clock import Clock
from wherry.frozen import Frozen
from wherry.host.processes import run
from wherry.kubelet.configuration import ConfigurationError, read_document
from wherry.kubelet.container.tokens import Tokens
from wherry.kubelet.images.references import covers
from wherry.kubelet.settings import NodeSettings


class TokenAttributes(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename="camel"):
    """What a provider is told of the service account of the pod for which an image is pulled."""

    service_account_token_audience: str
    cache_type: Literal["Token", "ServiceAccount"]
    require_service_account: bool
    required_service_account_annotation_keys: tuple[str, ...] = ()
    optional_service_account_annotation_keys: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.service_account_token_audience:
            raise ValueError("serviceAccountTokenAudience is empty")
        if self.required_service_account_annotation_keys and not self.require_service_account:
            raise ValueError("requiredServiceAccountAnnotationKeys needs requireServiceAccount")

    def annotations_of(self, account: ServiceAccount) -> dict[str, str]:
        """Raises ValueError."""
        present = account.metadata.annotations
        required = self.required_service_account_annotation_keys
        if lacking := [key for key in required if key not in present]:
            raise ValueError(f"the ServiceAccount {account.metadata.name} lacks the annotation {lacking[0]}")
        keys = (*required, *self.optional_service_account_annotation_keys)
        return {key: present[key] for key in keys if key in present}


class ProviderConfig(Frozen):
    command: tuple[str, ...]
    variables: Mapping[str, str]
    api_version: str
    patterns: tuple[str, ...]
    cache_seconds: float
    token: TokenAttributes | None


def provider_configs(settings: NodeSettings) -> Iterator[ProviderConfig]:
    if not (file := settings.image_credential_provider_config):
        return
    try:
        for entry in read_document(Path(file))["providers"]:
            yield ProviderConfig(
                (str(Path(settings.image_credential_provider_bin_dir, entry["name"])), *entry.get("args", ())),
                {variable["name"]: variable["value"] for variable in entry.get("env", ())},
                entry["apiVersion"],
                tuple(entry["matchImages"]),
                durations.seconds(entry.get("defaultCacheDuration", "0s")),
                msgspec.convert(entry.get("tokenAttributes"), TokenAttributes | None),
            )
    except msgspec.ValidationError as error:
        raise ConfigurationError(f"{file}: tokenAttributes: {error}") from None
    except (KeyError, TypeError, ValueError) as error:
        raise ConfigurationError(f"{file} is not a CredentialProviderConfig: look at {error}") from None


class CredentialProvider:
    def __init__(self, config: ProviderConfig, client: Client, clock: Clock) -> None:
        self.name = Path(config.command[0]).name
        self._config = config
        self._client = client
        self._clock = clock
        self._cache: dict[tuple[str, str], tuple[datetime, Json]] = {}  # By whom an answer is for, and for what.

    def serves(self, pod: Pod, repository: str) -> bool:
        token = self._config.token
        if token and token.require_service_account and not pod.spec.service_account_name:
            return False
        return any(covers(pattern, repository) for pattern in self._config.patterns)

    async def account_of(self, pod: Pod) -> ServiceAccount | None:
        """Return the account in whose name the provider is asked, or None for the node's. Raises ApiError."""
        if not (self._config.token and pod.spec.service_account_name):
            return None
        return await self._client.get(ServiceAccount, pod.spec.service_account_name, pod.metadata.namespace)

    async def ask(self, pod: Pod, account: ServiceAccount | None, repository: str) -> Json:
        """Return credentials by the patterns of images. Raises OSError, ValueError or ApiError."""
        config = self._config
        attributes = config.token if account else None
        now = self._clock.now()
        request: dict[str, object] = {
            "apiVersion": config.api_version,
            "kind": "CredentialProviderRequest",
            "image": repository,
        }
        owner = ""
        if attributes and account:
            request["serviceAccountAnnotations"] = annotations = attributes.annotations_of(account)
            holder = pod if attributes.cache_type == "Token" else account  # A token is bound to its pod.
            owner = json.dumps([holder.metadata.uid, annotations])
        subjects = {"Image": repository, "Registry": repository.partition("/")[0], "Global": ""}
        self._cache = {key: entry for key, entry in self._cache.items() if entry[0] > now}
        for subject in subjects.values():
            if cached := self._cache.get((owner, subject)):
                return cached[1]

        token = None
        if attributes:
            token = await Tokens(self._client, self._clock).status(pod, attributes.service_account_token_audience, None)
            request["serviceAccountToken"] = token.token
        reply = await self._run(request)
        entries = reply.get("auth") or {}
        seconds = durations.seconds(reply["cacheDuration"]) if reply.get("cacheDuration") else config.cache_seconds
        expiry = now + timedelta(seconds=seconds)
        if attributes and token:
            if attributes.cache_type == "Token":
                expiry = min(expiry, token.expiration_timestamp or now)
            elif any(entry.get("password") == token.token for entry in entries.values()):
                raise ValueError("it gave the pod's token as a password, for which its cacheType must be Token")
        self._cache[owner, subjects.get(reply.get("cacheKeyType"), repository)] = expiry, entries
        return entries

    async def _run(self, request: Mapping[str, object]) -> Json:
        config = self._config
        outcome = await run(*config.command, stdin=json.dumps(request).encode(), variables=config.variables)
        if outcome.code:
            raise OSError(outcome.errors or f"exit code {outcome.code}")
        return json.loads(outcome.output)
