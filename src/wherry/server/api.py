"""`ApiServer`: takes each request, from HTTP or from its own process, to the part that carries it out."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

from wherry.api import errors
from wherry.api.chance import Chance
from wherry.api.errors import ApiError
from wherry.api.objects import CustomObject
from wherry.api.requests import PatchType
from wherry.frozen import replace
from wherry.pki.keyring import Keyring
from wherry.server import deletion, reading, watching
from wherry.server.admission.chain import Chain
from wherry.server.audit.trail import Auditor
from wherry.server.authn.chain import Authenticator
from wherry.server.authz.access import Authorizer
from wherry.server.call import Call, Outcome
from wherry.server.catalog import Catalog, Endpoint
from wherry.server.faults import Faults
from wherry.server.outbound import Outbound
from wherry.server.pipeline import Pipeline
from wherry.server.selection import Selection
from wherry.server.settings import ServerSettings
from wherry.store.journals import JournalError
from wherry.store.store import Store
from wherry.tasks import Tasks


class ApiServer:
    """Serves nothing until `assembly` has filled its catalog. Callers are authorized before they get here."""

    def __init__(self, settings: ServerSettings, store: Store, tasks: Tasks, chance: Chance, keyring: Keyring) -> None:
        self.settings, self.store, self.tasks, self.clock, self.chance = settings, store, tasks, tasks.clock, chance
        self.catalog = Catalog(store)
        self.outbound = Outbound(self.catalog)
        self.admission = Chain()
        self.keyring = keyring
        self.authenticator = Authenticator(settings.service_account_issuer)
        self.authorizer = Authorizer()
        self.auditor: Auditor | None = None
        self.pipeline = Pipeline(store, self.admission, self.authorizer, self.clock, chance)
        self.faults = Faults(self.catalog, tasks)
        self.on_write: list[Callable[[Call, Outcome], object]] = []  # After each request that has changed something.

    async def close(self) -> None:
        if auditor := self.auditor:
            self.auditor = None
            await auditor.close()
        await self.outbound.close()

    def endpoint(self, call: Call) -> Endpoint[Any]:
        request = call.request
        endpoint = self.catalog[request.resource]
        verbs = endpoint.verbs(request.subresource)
        if not verbs:
            raise errors.no_such_path()
        if request.verb not in verbs:
            raise errors.not_allowed(request.resource, request.verb)
        if request.patch and request.patch.type == PatchType.STRATEGIC and request.resource.type is CustomObject:
            raise ApiError(415, "a custom resource takes no strategic merge patch: send a merge patch, or apply")
        if endpoint.warning:
            call.warnings.append(endpoint.warning)
        return endpoint

    async def serve(self, call: Call) -> Outcome:
        """A request about one object."""
        revision = self.store.revision
        outcome = await self.faults.around(call, self._serve)
        if self.on_write and self.store.revision != revision and call.request.verb != "get":
            for listener in self.on_write:
                listener(call, outcome)
        return outcome

    async def _serve(self, call: Call) -> Outcome:
        request, endpoint = call.request, self.endpoint(call)
        try:
            if action := endpoint.actions.get(request.subresource):
                return await action.run(call)
            if request.verb == "get":
                return Outcome(await reading.get(self.store, request, endpoint))
            if request.verb == "delete":
                return await deletion.delete(self.pipeline, call, endpoint)
            return await self.pipeline.write(call, endpoint)
        except JournalError as error:
            raise errors.internal(f"the write could not be stored: {error}") from error

    async def list(self, call: Call) -> reading.Page:
        return await self.faults.around(call, self._list)

    async def _list(self, call: Call) -> reading.Page:
        return await reading.page(self.store, call.request, self.endpoint(call))

    async def delete_collection(self, call: Call) -> reading.Page:
        """The objects as they were."""
        return await self.faults.around(call, self._delete_collection)

    async def _delete_collection(self, call: Call) -> reading.Page:
        deletion.check_options(call.request.deletion)
        page = await self._list(call)
        for entry in page.entries:
            namespace, name = entry.object.key
            try:
                await self.serve(
                    replace(call, request=replace(call.request, verb="delete", namespace=namespace, name=name))
                )
            except ApiError as error:
                if error.code != 404:
                    raise
        return page

    def watch(self, call: Call) -> AbstractAsyncContextManager[watching.Watch]:
        """A bad request raises here; a version that is too old, on entering."""
        endpoint = self.endpoint(call)
        reading.parse_revision(call.request.query.resource_version)
        selection = Selection(call.request, endpoint)
        return self.faults.watching(call, watching.watch(self.store, self.tasks, call.request, endpoint, selection))
