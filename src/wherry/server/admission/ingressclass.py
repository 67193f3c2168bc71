"""DefaultIngressClass: an Ingress that names no class gets the default one."""

from wherry.api.types.networking import Ingress, IngressClass
from wherry.kinds.metadata import marked_default
from wherry.server.admission.chain import Attempt, Plugin
from wherry.server.api import ApiServer


class DefaultIngressClass(Plugin):
    name = "DefaultIngressClass"
    resources = ("ingresses.networking.k8s.io",)

    def __init__(self, server: ApiServer) -> None:
        self._catalog = server.catalog

    async def mutate(self, attempt: Attempt) -> None:
        ingress: Ingress = attempt.object
        if ingress.spec.ingress_class_name is not None or "kubernetes.io/ingress.class" in ingress.metadata.annotations:
            return
        if name := marked_default(self._catalog.peek_all(IngressClass), "ingressclass.kubernetes.io/is-default-class"):
            attempt.object = ingress.replace(spec=ingress.spec.replace(ingress_class_name=name))
