"""Creates the `default` ServiceAccount in every namespace."""

from wherry.api.types.core import Namespace, ServiceAccount
from wherry.api.types.meta import ObjectMeta
from wherry.client.context import Context
from wherry.client.controller import Controller


class ServiceAccountController(Controller[Namespace]):
    name = "service-account-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context, Namespace)
        self._accounts = self.watches(ServiceAccount, lambda account: [("", account.metadata.namespace)])

    async def reconcile(self, namespace: Namespace) -> None:
        if not namespace.is_terminating and not self._accounts.get("default", namespace.metadata.name):
            await self.client.create(
                ServiceAccount(metadata=ObjectMeta(name="default", namespace=namespace.metadata.name))
            )
