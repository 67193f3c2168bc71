"""DefaultIngressClass: an Ingress that names no class gets the default one."""

from wherry.api.types.networking import Ingress, IngressClass
from wherry.kinds.metadata import marked_default
from wherry.server.api import ApiServer
from wherry.server.chains.admission import AdmissionPlugin, Attributes


class DefaultIngressClass(AdmissionPlugin):
    name = "DefaultIngressClass"
    resources = ("ingresses.networking.k8s.io",)

    def __init__(self, server: ApiServer) -> None:
        self._registry = server.registry

    async def mutate(self, attributes: Attributes) -> None:
        ingress: Ingress = attributes.object
        if ingress.spec.ingress_class_name is not None or "kubernetes.io/ingress.class" in ingress.metadata.annotations:
            return
        if name := marked_default(self._registry.peek_all(IngressClass), "ingressclass.kubernetes.io/is-default-class"):
            attributes.object = ingress.replace(spec=ingress.spec.replace(ingress_class_name=name))
