"""Fills a ClusterRole that has an aggregation rule with the rules of the roles that it selects."""

from wherry.api import selectors
from wherry.api.remembered import remembered
from wherry.api.types.objects import Key
from wherry.api.types.rbac import ClusterRole, PolicyRule
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.client.informer import Informer


@remembered
def _selectors(role: ClusterRole) -> list[selectors.Selector]:
    return (
        [selectors.of(each) for each in role.aggregation_rule.cluster_role_selectors] if role.aggregation_rule else []
    )


def gathered(role: ClusterRole, roles: Informer[ClusterRole]) -> tuple[PolicyRule, ...]:
    rules: dict[PolicyRule, None] = {}
    for selector in _selectors(role):
        for part in sorted(roles.selected("", selector), key=lambda part: part.key):
            rules |= dict.fromkeys(part.rules if part.key != role.key else ())
    return tuple(rules)


class ClusterRoleAggregationController(Controller[ClusterRole]):
    name = "clusterrole-aggregation-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context, ClusterRole, workers=1, only=lambda role: role.aggregation_rule)
        self._aggregating = self.objects.index(lambda role: [bool(role.aggregation_rule)])
        self.watches(ClusterRole, self._selecting)

    def _selecting(self, part: ClusterRole) -> list[Key]:
        labels = part.metadata.labels
        return [role.key for role in self._aggregating[True] if any(s.matches(labels) for s in _selectors(role))]

    def _must_wait(self, role: ClusterRole) -> bool:
        """Return whether one of its parts is about to change. Of two that select each other, only one waits."""
        parts = (part for selector in _selectors(role) for part in self.objects.selected("", selector))
        return any(part.key > role.key and part.key in self.queue for part in parts)

    async def reconcile(self, role: ClusterRole) -> None:
        if self._must_wait(role):
            self.queue.add(role.key)
        elif role.aggregation_rule and (rules := gathered(role, self.objects)) != role.rules:
            await self.client.patch_from(role, role.replace(rules=rules))
