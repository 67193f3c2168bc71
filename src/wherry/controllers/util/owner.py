"""Adopts and releases dependents by a selector, as upstream's ControllerRefManager does."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Generic, TypeVar

from wherry.api import errors
from wherry.api.selectors import Selector
from wherry.api.types.objects import Key, Object, T
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.client.informer import Informer

D = TypeVar("D", bound=Object)
U = TypeVar("U", bound=Object)


def _namespace_if_orphan(obj: Object) -> tuple[str, ...]:
    return () if obj.controlled_by else (obj.metadata.namespace,)


class OwnerController(Controller[T], Generic[T, D]):
    def __init__(self, context: Context, of: type[T], dependents: type[D]) -> None:
        super().__init__(context, of)
        self.dependents = self.watches(dependents, self.claimants)

    @abstractmethod
    def selector(self, owner: T) -> Selector: ...

    def may_own(self, owner: T, dependent: Object) -> bool:
        """Return whether the owner may have this dependent, given that the labels match."""
        return True

    def is_of_interest(self, dependent: Object) -> bool:
        """Return whether a dependent counts at all. One that does not is neither claimed, adopted nor released."""
        return True

    def estimated_size(self, key: Key) -> int:
        owner = self.objects.get(key[1], key[0])
        return self.dependents.count_owned_by(owner.metadata.uid) if owner else 0

    def claimants(self, dependent: Object) -> Iterable[Key]:
        """Return the key of the dependent's controller or, for an orphan, of every owner that might adopt it."""
        namespace = dependent.metadata.namespace
        if reference := dependent.controlled_by:
            return [(namespace, reference.name)] if reference.kind == self.objects.resource.kind else []
        return [owner.key for owner in self.objects.selecting(self.selector, dependent)]

    async def claim(self, owner: T) -> list[D]:
        """Return the owner's dependents, after adopting the orphans that match and releasing those that do not."""
        return await self.claim_among(owner, self.dependents)

    async def claim_among(self, owner: T, informer: Informer[U]) -> list[U]:
        selector = self.selector(owner)
        uid = owner.metadata.uid

        def belongs(each: U) -> bool:
            return selector.matches(each.metadata.labels) and self.may_own(owner, each)

        claimed = []
        for dependent in filter(self.is_of_interest, informer.owned_by(uid)):
            references, controller = dependent.metadata.owner_references, dependent.controlled_by
            if not controller or controller.uid != uid or dependent.metadata.namespace != owner.metadata.namespace:
                continue
            if belongs(dependent):
                claimed.append(dependent)
            elif not owner.is_terminating:
                others = tuple(reference for reference in references if reference.uid != uid)
                await self.client.patch_from(dependent, dependent.with_metadata(owner_references=others))
        orphans = informer.index(_namespace_if_orphan)[owner.metadata.namespace]
        orphans = [each for each in orphans if belongs(each) and not each.is_terminating and self.is_of_interest(each)]
        if orphans and not owner.is_terminating:
            claimed += await self._adopt(owner, orphans)
        return claimed

    async def _adopt(self, owner: T, orphans: list[U]) -> list[U]:
        # A stale copy of a deleted owner would take back the very dependents that were orphaned on purpose.
        live = await self.client.get(type(owner), owner.metadata.name, owner.metadata.namespace)
        if live.metadata.uid != owner.metadata.uid or live.is_terminating:
            raise errors.modified(self.objects.resource, owner.metadata.name)
        adopted = []
        for orphan in orphans:
            others = (each for each in orphan.metadata.owner_references if each.uid != owner.metadata.uid)
            owned = orphan.with_metadata(owner_references=(owner.as_controller(), *others))
            adopted.append(await self.client.patch_from(orphan, owned))
        return adopted
