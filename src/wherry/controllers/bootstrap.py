"""Signs `cluster-info` with each bootstrap token, and deletes a token once it has expired."""

from datetime import datetime

from wherry.api.types.core import ConfigMap, Secret
from wherry.api.types.objects import Key
from wherry.api.values import Time
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.client.queue import Requeue
from wherry.pki.bootstrap import CLUSTER_INFO, SECRET_PREFIX, SECRET_TYPE, SIGNATURE_PREFIX, BootstrapToken

_INFO: Key = ("kube-public", CLUSTER_INFO)


def _is_token(secret: Secret) -> bool:
    is_named = secret.metadata.name.encode() == SECRET_PREFIX.encode() + secret.data.get("token-id", b"?")
    return secret.type == SECRET_TYPE and secret.metadata.namespace == "kube-system" and is_named


class BootstrapSigner(Controller[ConfigMap]):
    name = "bootstrap-signer"

    def __init__(self, context: Context) -> None:
        super().__init__(context, ConfigMap, workers=1, only=lambda each: each.key == _INFO)
        self._secrets = self.watches(Secret, lambda secret: [_INFO] if _is_token(secret) else [])

    async def reconcile(self, info: ConfigMap) -> None:
        if not (content := info.data.get("kubeconfig")):
            return
        data = {key: value for key, value in info.data.items() if not key.startswith(SIGNATURE_PREFIX)}
        for secret in filter(_is_token, self._secrets.in_namespace("kube-system")):
            if secret.data.get("usage-bootstrap-signing") == b"true" and secret.data.get("token-secret"):
                token = BootstrapToken(
                    *(secret.data[key].decode(errors="replace") for key in ("token-id", "token-secret"))
                )
                data[SIGNATURE_PREFIX + token.id] = token.signature(content)
        await self.client.patch_from(info, info.replace(data=data))


class TokenCleaner(Controller[Secret]):
    name = "token-cleaner"

    def __init__(self, context: Context) -> None:
        super().__init__(context, Secret, workers=1, only=_is_token)

    async def reconcile(self, secret: Secret) -> Requeue | None:
        if not (text := secret.data.get("expiration", b"").decode(errors="replace")):
            return None
        try:
            due: datetime = Time.parse(text)
        except ValueError:  # Such a token is never accepted.
            due = self.clock.now()
        if due > self.clock.now():
            return Requeue(due)
        await self.client.delete(secret, if_unchanged=True)
        return None
