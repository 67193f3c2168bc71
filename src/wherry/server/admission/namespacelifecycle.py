"""NamespaceLifecycle: nothing can be created in a namespace that is missing or terminating."""

from wherry.api import errors
from wherry.api.causes import Cause
from wherry.api.types.core import Namespace
from wherry.api.types.objects import resource_of
from wherry.server.api import ApiServer
from wherry.server.chains.admission import AdmissionPlugin, Attributes

_PERMANENT = ("default", "kube-system", "kube-public")


class NamespaceLifecycle(AdmissionPlugin):
    name = "NamespaceLifecycle"
    operations = ("CREATE", "UPDATE", "DELETE")

    def __init__(self, server: ApiServer) -> None:
        self._server = server

    async def mutate(self, attributes: Attributes) -> None:
        """Refuse in the mutating phase, so that later plugins do no needless work."""
        name = attributes.namespace
        if attributes.operation == "DELETE":
            if attributes.resource == "namespaces" and attributes.name in _PERMANENT:
                raise attributes.forbidden("this namespace may not be deleted")
            return
        if not name or attributes.resource == "localsubjectaccessreviews.authorization.k8s.io":
            return
        await self._server.store.barrier()
        namespace = self._server.registry.peek(Namespace, name)
        if not namespace:
            raise errors.not_found(resource_of(Namespace), name)
        if attributes.operation == "CREATE" and namespace.is_terminating:
            message = f"namespace {name} is being terminated"
            cause = Cause(reason="NamespaceTerminating", message=message, field="metadata.namespace")
            raise attributes.forbidden(
                f"unable to create new content in namespace {name} because it is being terminated", cause
            )
