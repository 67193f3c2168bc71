"""Publishes the cluster's CA certificate in every namespace, as the ConfigMap `kube-root-ca.crt`."""

from wherry.api.types.core import ConfigMap, Namespace
from wherry.api.types.meta import ObjectMeta
from wherry.client.context import Context
from wherry.client.controller import Controller

_ROOT_CA = "kube-root-ca.crt"
_DESCRIPTION = {"kubernetes.io/description": "The certificate with which a pod verifies the API server."}


class RootCAPublisher(Controller[Namespace]):
    name = "root-ca-cert-publisher"

    def __init__(self, context: Context, certificate: bytes) -> None:
        super().__init__(context, Namespace)
        self._data = {"ca.crt": certificate.decode()}
        self._maps = self.watches(
            ConfigMap, lambda m: [("", m.metadata.namespace)] if m.metadata.name == _ROOT_CA else []
        )

    async def reconcile(self, namespace: Namespace) -> None:
        if namespace.is_terminating:
            return
        if present := self._maps.get(_ROOT_CA, namespace.metadata.name):
            described = present.with_metadata(annotations={**_DESCRIPTION, **present.metadata.annotations})
            await self.client.patch_from(present, described.replace(data=self._data))
        else:
            metadata = ObjectMeta(name=_ROOT_CA, namespace=namespace.metadata.name, annotations=_DESCRIPTION)
            await self.client.create(ConfigMap(metadata=metadata, data=self._data))
