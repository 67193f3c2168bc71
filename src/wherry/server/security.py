"""Reads the files that the security settings name, and installs what they configure in a server."""

import os
from functools import cache, partial
from typing import TYPE_CHECKING

from wherry.frozen import Frozen
from wherry.pki.kubeconfig import Kubeconfig
from wherry.server.api import ApiServer
from wherry.server.audit.auditor import Auditor
from wherry.server.audit.policy import Policy
from wherry.server.audit.sinks import LogFile, Sink, to_webhook
from wherry.server.authn.certificates import ClientCa
from wherry.server.authn.secrets import BootstrapTokens, LegacyServiceAccountTokens
from wherry.server.authn.tokenfile import TokenFile
from wherry.server.authn.webhook import WebhookTokens
from wherry.server.authz.webhook import WebhookAuthorizer
from wherry.server.config import files
from wherry.server.config.encryption import EncryptionConfiguration
from wherry.server.config.settings import ServerSettings
from wherry.server.egress.backends import Backend
from wherry.server.egress.delegate import FRONT_PROXY, FRONT_PROXY_CA
from wherry.store.journals import Journal
from wherry.store.journals.encrypted import EncryptedJournal

if TYPE_CHECKING:
    from wherry.server.authn.oidc import Provider


class Security(Frozen):
    tokens: TokenFile | None
    providers: "tuple[Provider, ...]"
    proxy: ClientCa | None
    authentication_webhook: Kubeconfig | None
    authorization_webhook: Kubeconfig | None
    audit_policy: Policy | None
    audit_webhook: Kubeconfig | None
    encryption: EncryptionConfiguration | None

    @classmethod
    def read(cls, settings: ServerSettings) -> "Security":
        """Read all the files, without changing anything. Raises FileError."""
        audit, proxy = settings.audit, settings.trusted_proxy
        if audit and audit.log:
            path = files.absolute(audit.log)
            if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
                raise files.FileError(f"cannot write the audit log {path}. Name a file in a folder that exists")
        return cls(
            files.read_as(settings.token_file, TokenFile) if settings.token_file else None,
            _providers(settings.authentication_config) if settings.authentication_config else (),
            files.read_as(proxy.ca_file, lambda pem: ClientCa.of(pem, proxy.allowed_names)) if proxy else None,
            _backend(settings.authentication_webhook),
            _backend(settings.authorization_webhook),
            files.read_yaml(audit.policy, Policy) if audit else None,
            _backend(audit.webhook if audit else ""),
            files.read_yaml(settings.encryption_config, EncryptionConfiguration)
            if settings.encryption_config
            else None,
        )

    def guarded(self, journal: Journal, *, rewrites: bool = True) -> Journal:
        """Wrap a journal in encryption, even without keys, so that encrypted data gets a clear error."""
        return EncryptedJournal(
            journal, cache(self.encryption.keys_for) if self.encryption else lambda _: [None], rewrites
        )

    def encrypts(self, collection: str) -> bool:
        return bool(self.encryption and self.encryption.keys_for(collection)[0])

    def install(self, server: ApiServer) -> None:
        self._install_authenticators(server)
        if config := self.authorization_webhook:
            backend = Backend(server.outbound, config, server.settings.webhook_cache_seconds)
            server.authorizer.authorizers.append(WebhookAuthorizer(backend))
        if (audit := server.settings.audit) and self.audit_policy:
            sinks = []
            if audit.log:
                file = LogFile(files.absolute(audit.log), audit.log_megabytes * 2**20, audit.log_backups)
                sinks.append(Sink(file.write, is_blocking=audit.log_mode == "blocking"))
            if self.audit_webhook:
                write = to_webhook(Backend(server.outbound, self.audit_webhook))
                sinks.append(Sink(write, is_blocking=audit.webhook_mode == "blocking"))
            server.auditor = Auditor(self.audit_policy, sinks, server.clock)

    def _install_authenticators(self, server: ApiServer) -> None:
        authenticator, keyring, settings = server.authenticator, server.keyring, server.settings
        server.client_cas += [
            ClientCa.of(keyring.authority().certificate),
            ClientCa.of(keyring.authority(FRONT_PROXY_CA).certificate, [FRONT_PROXY]),
            *filter(None, [self.proxy]),
        ]
        authenticator.sources += [
            BootstrapTokens(server.registry, server.clock),
            LegacyServiceAccountTokens(server.registry, keyring),
        ]
        authenticator.sources += filter(None, [self.tokens])
        if self.providers:
            from wherry.server.authn import oidc

            sources = [oidc.OidcTokens(provider, server.outbound, server.tasks) for provider in self.providers]
            authenticator.sources += sources
            if server.level.has("StructuredAuthenticationConfigurationJWKSMetrics"):
                server.tasks.metrics.collectors["issuers"] = partial(oidc.metrics, sources)
        if config := self.authentication_webhook:
            backend = Backend(server.outbound, config, settings.webhook_cache_seconds)
            authenticator.sources.append(WebhookTokens(backend, settings.service_account_issuer))


def _backend(name: str) -> Kubeconfig | None:
    return files.read_backend(name) if name else None


def _providers(name: str) -> "tuple[Provider, ...]":
    from wherry.server.authn.oidc import AuthenticationConfiguration

    return files.read_yaml(name, AuthenticationConfiguration).jwt
