"""What every namespace has: a default ServiceAccount, and the certificate of the cluster's authority."""

from wherry.api.types.core import ConfigMap, Namespace, ServiceAccount
from wherry.api.types.meta import ObjectMeta
from wherry.client.context import Context
from wherry.client.controller import Controller

_ROOT_CA = "kube-root-ca.crt"
_DESCRIPTION = {"kubernetes.io/description": "The certificate with which a pod verifies the API server."}


class DefaultAccounts(Controller[Namespace]):
    name = "service-account-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context, Namespace)
        self._accounts = self.follow(ServiceAccount, lambda account: [("", account.metadata.namespace)])

    async def reconcile(self, namespace: Namespace) -> None:
        if not namespace.is_terminating and not self._accounts.get("default", namespace.metadata.name):
            await self.client.create(
                ServiceAccount(metadata=ObjectMeta(name="default", namespace=namespace.metadata.name))
            )


class RootCertificates(Controller[Namespace]):
    name = "root-ca-cert-publisher"

    def __init__(self, context: Context, certificate: bytes) -> None:
        super().__init__(context, Namespace)
        self._data = {"ca.crt": certificate.decode()}
        self._maps = self.follow(
            ConfigMap, lambda m: [("", m.metadata.namespace)] if m.metadata.name == _ROOT_CA else []
        )

    async def reconcile(self, namespace: Namespace) -> None:
        if namespace.is_terminating:
            return
        if present := self._maps.get(_ROOT_CA, namespace.metadata.name):
            await self.client.change(present, present.replace(data=self._data))
        else:
            metadata = ObjectMeta(name=_ROOT_CA, namespace=namespace.metadata.name, annotations=_DESCRIPTION)
            await self.client.create(ConfigMap(metadata=metadata, data=self._data))
