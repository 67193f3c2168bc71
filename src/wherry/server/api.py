"""`ApiServer` passes each request, from HTTP or from its own process, to the code for its verb."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import TYPE_CHECKING, Any

from wherry.api import errors
from wherry.api.causes import FieldPath
from wherry.api.errors import ApiError
from wherry.api.ids import IdGenerator
from wherry.api.level import ApiLevel
from wherry.api.requests import PatchType
from wherry.api.types.objects import CustomObject
from wherry.frozen import replace
from wherry.metrics import Metrics
from wherry.pki.keyring import Keyring
from wherry.server.audit.auditor import Auditor
from wherry.server.call import Call, Outcome
from wherry.server.chains.admission import AdmissionChain
from wherry.server.chains.authentication import Authenticator
from wherry.server.chains.authorization import UnionAuthorizer
from wherry.server.config.settings import ServerSettings
from wherry.server.egress.outbound import Outbound
from wherry.server.faults import Faults
from wherry.server.large_objects import LargeObjects
from wherry.server.registry import Registry, RestStorage
from wherry.server.rest import deletion, history, reading, watching
from wherry.server.rest.pipeline import Pipeline
from wherry.server.rest.selection import Selection
from wherry.store.journals import JournalError
from wherry.store.store import Store
from wherry.tasks import Tasks

if TYPE_CHECKING:
    from wherry.server.authn.certificates import ClientCa
    from wherry.server.request_log import RequestLog


class ApiServer:
    """Serves the resources that `assembly` has put in its registry. Callers are authorized before they get here."""

    def __init__(
        self, settings: ServerSettings, level: ApiLevel, store: Store, tasks: Tasks, ids: IdGenerator, keyring: Keyring
    ) -> None:
        self.settings = settings
        self.level = level
        self.store = store
        self.tasks = tasks
        self.clock = tasks.clock
        self.ids = ids
        self.registry = Registry(store)
        self.outbound = Outbound(self.registry)
        self.admission = AdmissionChain()
        self.keyring = keyring
        self.authenticator = Authenticator(settings.service_account_issuer)
        self.client_cas: list[ClientCa] = []
        self.authorizer = UnionAuthorizer()
        self.auditor: Auditor | None = None
        self.request_log: RequestLog | None = None
        self.large_objects = LargeObjects(self.clock)
        self.pipeline = Pipeline(
            store, self.admission, self.authorizer, self.clock, ids, level, tasks.metrics, self.large_objects
        )
        self.faults = Faults(self.registry, tasks)
        self.on_write: list[Callable[[Call, Outcome], object]] = []  # After each request that has changed something.
        self.component_metrics: dict[str, Metrics] = {}  # Of the other components in this process, by their names.

    async def close(self) -> None:
        if auditor := self.auditor:
            self.auditor = None
            await auditor.close()
        await self.outbound.close()
        self.large_objects.close()

    def storage(self, call: Call) -> RestStorage[Any]:
        request = call.request
        storage = self.registry[request.resource]
        verbs = storage.verbs(request.subresource)
        if not verbs:
            raise errors.no_such_path()
        if request.verb not in verbs:
            raise errors.not_allowed(request.resource, request.verb)
        if request.patch and request.patch.type == PatchType.STRATEGIC and request.resource.type is CustomObject:
            raise ApiError(415, "a custom resource takes no strategic merge patch: send a merge patch, or apply")
        if storage.warning:
            call.warnings.append(storage.warning)
        return storage

    async def serve(self, call: Call) -> Outcome:
        """Carry out a request about one object."""
        return await self.faults.around(call, self._serve_and_report)

    async def _serve_and_report(self, call: Call) -> Outcome:
        revision = self.store.revision
        outcome = await self._serve(call)
        if self.on_write and self.store.revision != revision and call.request.verb != "get":
            for listener in self.on_write:
                listener(call, outcome)
        return outcome

    async def _serve(self, call: Call) -> Outcome:
        request = call.request
        storage = self.storage(call)
        try:
            if action := storage.actions.get(request.subresource):
                return await action.run(call)
            if request.verb == "get" and request.query.history:
                await self.store.barrier()
                return Outcome(await history.of(request, storage, self.pipeline.archive))
            if request.verb == "get":
                return Outcome(await reading.get(self.store, request, storage))
            if request.verb == "delete":
                return await deletion.delete(self.pipeline, call, storage)
            return await self.pipeline.write(call, storage)
        except JournalError as error:
            raise errors.internal(f"the write could not be stored: {error}") from error

    async def list(self, call: Call) -> reading.Page:
        return await self.faults.around(call, self._list)

    async def _list(self, call: Call) -> reading.Page:
        return await reading.page(self.store, call, self.storage(call))

    async def delete_collection(self, call: Call) -> reading.Page:
        """Delete the matching objects, and return them as they were."""
        return await self.faults.around(call, self._delete_collection)

    async def _delete_collection(self, call: Call) -> reading.Page:
        deletion.check_options(call.request.deletion)
        page = await self._list(call)
        for entry in page.entries:
            namespace, name = entry.object.key
            request = replace(call.request, verb="delete", namespace=namespace, name=name)
            try:
                await self.serve(replace(call, request=request))
            except ApiError as error:
                if error.code != 404:
                    raise
        return page

    def watch(self, call: Call) -> AbstractAsyncContextManager[watching.Watch]:
        """Prepare a watch. A bad request raises at once, and an expired resource version on entering."""
        storage = self.storage(call)
        if call.request.query.send_initial_events is not None and not self.level.has("WatchList"):
            cause = FieldPath("sendInitialEvents").forbidden("needs the feature gate WatchList, which is off")
            raise errors.invalid("meta.k8s.io", "ListOptions", "", [cause])
        reading.parse_revision(call.request.query.resource_version)
        selection = Selection(call.request, storage)
        return self.faults.watching(call, partial(watching.watch, self.store, self.tasks, call, storage, selection))
