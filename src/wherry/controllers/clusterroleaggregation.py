"""Fills a ClusterRole that has an aggregation rule with the rules of the roles that it selects."""

from collections.abc import Iterable

from wherry.api import selectors
from wherry.api.types.objects import Key
from wherry.api.types.rbac import ClusterRole, PolicyRule
from wherry.client.context import Context
from wherry.client.controller import Controller


def _selectors(role: ClusterRole) -> list[selectors.Selector]:
    return (
        [selectors.of(each) for each in role.aggregation_rule.cluster_role_selectors] if role.aggregation_rule else []
    )


def gathered(role: ClusterRole, roles: Iterable[ClusterRole]) -> tuple[PolicyRule, ...]:
    others = sorted((other for other in roles if other.key != role.key), key=lambda other: other.key)
    parts = (other for selector in _selectors(role) for other in others if selector.matches(other.metadata.labels))
    return tuple(dict.fromkeys(rule for part in parts for rule in part.rules))


class ClusterRoleAggregationController(Controller[ClusterRole]):
    name = "clusterrole-aggregation-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context, ClusterRole, workers=1)
        self._aggregating = self.objects.index(lambda role: [bool(role.aggregation_rule)])
        self.watches(ClusterRole, self._selecting)

    def _selecting(self, part: ClusterRole) -> list[Key]:
        labels = part.metadata.labels
        return [role.key for role in self._aggregating[True] if any(s.matches(labels) for s in _selectors(role))]

    async def reconcile(self, role: ClusterRole) -> None:
        if role.aggregation_rule and (rules := gathered(role, self.objects)) != role.rules:
            await self.client.patch_from(role, role.replace(rules=rules))
