"""Puts a token in each Secret that asks for one, and deletes the Secret when its ServiceAccount is gone."""

from wherry.api.types.core import Secret, ServiceAccount
from wherry.api.types.objects import Key
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.pki.keyring import Keyring
from wherry.pki.legacy_tokens import claims_of

_NAME, _UID = "kubernetes.io/service-account.name", "kubernetes.io/service-account.uid"


def _account_of(secret: Secret) -> list[Key]:
    is_token = secret.type == "kubernetes.io/service-account-token"
    return [(secret.metadata.namespace, secret.metadata.annotations.get(_NAME, ""))] if is_token else []


class TokensController(Controller[Secret]):
    name = "tokens-controller"

    def __init__(self, context: Context, keyring: Keyring) -> None:
        super().__init__(context, Secret)
        self._keyring = keyring
        by_account = self.objects.index(_account_of)
        self._accounts = self.watches(ServiceAccount, lambda account: [each.key for each in by_account[account.key]])
        self._deleted: dict[Key, Key] = {}  # The account of each token that has just been deleted.
        self.objects.on_change(self._note_deletion)

    def _note_deletion(self, old: Secret | None, new: Secret | None) -> None:
        if old and not new and (accounts := _account_of(old)):
            self._deleted[old.key] = accounts[0]

    async def reconcile_absent(self, key: Key) -> None:
        """Take a deleted token off its account's list."""
        namespace, name = self._deleted.get(key, ("", ""))
        if account := self._accounts.get(name, namespace):
            kept = tuple(each for each in account.secrets if each.name != key[1])
            await self.client.patch_from(account, account.replace(secrets=kept))
        self._deleted.pop(key, None)

    async def reconcile(self, secret: Secret) -> None:
        self._deleted.pop(secret.key, None)
        for namespace, name in _account_of(secret):
            account = self._accounts.get(name, namespace) or await self.client.find(ServiceAccount, name, namespace)
            if not account or secret.metadata.annotations.get(_UID, "") not in ("", account.metadata.uid):
                await self.client.delete(secret, if_unchanged=True)
                return
            data = {
                "ca.crt": self._keyring.bundle(),
                "namespace": namespace.encode(),
                "token": secret.data.get("token") or self._keyring.signer.sign(claims_of(secret, account)).encode(),
            }
            annotated = secret.with_metadata(annotations={**secret.metadata.annotations, _UID: account.metadata.uid})
            await self.client.patch_from(secret, annotated.replace(data={**secret.data, **data}))
