"""The base of the controllers that keep each past template as a ControllerRevision."""

from abc import abstractmethod
from collections.abc import Container, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, ClassVar, TypeVar

from wherry.api import selectors
from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.ids import fingerprint
from wherry.api.selectors import Selector
from wherry.api.types.apps import ControllerRevision, DaemonSet, StatefulSet
from wherry.api.types.core import Pod, PodTemplateSpec
from wherry.api.types.meta import ObjectMeta
from wherry.api.values import RawExtension
from wherry.client.context import Context
from wherry.controllers.util.owner import OwnerController

W = TypeVar("W", StatefulSet, DaemonSet)
REVISION = "controller-revision-hash"  # The label by which a pod names its revision.


def _as_patch(template: PodTemplateSpec) -> RawExtension:
    """Wrap a template in the patch that `kubectl rollout undo` sends to the workload unchanged."""
    return RawExtension.of({"spec": {"template": json.to_plain(template) | {"$patch": "replace"}}})


@lru_cache(maxsize=1024)
def template_in(patch: RawExtension | None) -> PodTemplateSpec | None:
    """Return the pod template in a revision's data, or None. Anyone can create a revision, with any data."""
    with suppress(ApiError, LookupError, TypeError):
        return json.from_plain(patch.value["spec"]["template"], PodTemplateSpec) if patch else None
    return None


class ControllerRevisionHistory(OwnerController[W, Pod]):
    hash_label: ClassVar[str]
    longest_prefix: ClassVar[int]  # Of a revision's name, before its hash.
    limit_counts_revisions_in_use: ClassVar[bool]

    def __init__(self, context: Context, of: type[Any]) -> None:
        super().__init__(context, of, Pod)
        self._revisions = self.watches(ControllerRevision, self.claimants)

    def selector(self, owner: W) -> Selector:
        return selectors.of(owner.spec.selector)

    @abstractmethod
    def revision_label(self, revision: ControllerRevision) -> str:
        """Return the value of `controller-revision-hash` on the revision's pods."""

    async def history(self, owner: W) -> list[ControllerRevision]:
        """Return the owner's revisions, the oldest first.

        The last holds the current template, and is made if needed.
        """
        claimed = await self.claim_among(owner, self._revisions)
        history: list[ControllerRevision] = sorted(claimed, key=lambda each: (each.revision, each.key))
        present = next((each for each in reversed(history) if template_in(each.data) == owner.spec.template), None)
        if present and present is history[-1]:
            return history
        number = history[-1].revision + 1 if history else 1
        if not present:
            return [*history, await self._record(owner, number)]
        history.remove(present)  # It has been rolled back to.
        return [*history, await self.client.patch_from(present, present.replace(revision=number))]

    async def _record(self, owner: W, number: int) -> ControllerRevision:
        template = owner.spec.template
        collisions = owner.status.collision_count or 0
        digest = fingerprint(json.encode([template, collisions]))
        metadata = ObjectMeta(
            name=f"{owner.metadata.name[: self.longest_prefix].rstrip('.')}-{digest}",
            namespace=owner.metadata.namespace,
            labels={**template.metadata.labels, self.hash_label: digest},
            annotations=owner.metadata.annotations,
            owner_references=(owner.as_controller(),),
        )
        wanted = ControllerRevision(metadata=metadata, data=_as_patch(template), revision=number)
        # What a deleted workload made would only hold up the collection of the rest.
        if owner.is_terminating:
            return wanted
        try:
            return await self.client.create(wanted)
        except ApiError as error:
            if error.reason == "AlreadyExists":
                holder = await self.client.get(ControllerRevision, metadata.name, metadata.namespace)
                if holder.controlled_by == wanted.controlled_by and template_in(holder.data) == template:
                    return holder
                # The count goes into the hash, so the next try has another name.
                status = owner.status.replace(collision_count=collisions + 1)
                await self.client.patch_from(owner, owner.replace(status=status), "status")
            raise

    async def prune(self, owner: W, history: Sequence[ControllerRevision], in_use: Container[str]) -> None:
        limit = owner.spec.revision_history_limit
        if limit is None or limit < 0:
            return
        unused = [each for each in history[:-1] if self.revision_label(each) not in in_use]
        counted = history[:-1] if self.limit_counts_revisions_in_use else unused
        for revision in unused[: max(len(counted) - limit, 0)]:
            await self.client.delete(revision)
