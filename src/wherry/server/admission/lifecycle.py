"""NamespaceLifecycle: nothing new goes into a namespace that is missing or on its way out."""

from wherry.api import errors
from wherry.api.causes import Cause
from wherry.api.objects import resource_of
from wherry.api.types.core import Namespace
from wherry.server.admission.chain import Attempt, Plugin
from wherry.server.api import ApiServer

_PERMANENT = ("default", "kube-system", "kube-public")


class NamespaceLifecycle(Plugin):
    name = "NamespaceLifecycle"
    operations = ("CREATE", "UPDATE", "DELETE")

    def __init__(self, server: ApiServer) -> None:
        self._server = server

    async def mutate(self, attempt: Attempt) -> None:
        """Refuses in the first phase, so that no later plugin works on a lost cause."""
        name = attempt.namespace
        if attempt.operation == "DELETE":
            if attempt.resource == "namespaces" and attempt.name in _PERMANENT:
                raise attempt.forbidden("this namespace may not be deleted")
            return
        if not name or attempt.resource == "localsubjectaccessreviews.authorization.k8s.io":
            return
        await self._server.store.barrier()
        namespace = self._server.catalog.peek(Namespace, name)
        if not namespace:
            raise errors.not_found(resource_of(Namespace), name)
        if attempt.operation == "CREATE" and namespace.is_terminating:
            message = f"namespace {name} is being terminated"
            cause = Cause(reason="NamespaceTerminating", message=message, field="metadata.namespace")
            raise attempt.forbidden(
                f"unable to create new content in namespace {name} because it is being terminated", cause
            )
