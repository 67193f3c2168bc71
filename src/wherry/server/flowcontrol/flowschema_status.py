"""Sets each FlowSchema's Dangling condition, which says whether its priority level is missing."""

from wherry.api import conditions
from wherry.api.types.flowcontrol import FlowSchema, FlowSchemaCondition, PriorityLevelConfiguration
from wherry.client.context import Context
from wherry.client.controller import Controller


def _level_of(schema: FlowSchema) -> tuple[str]:
    return (schema.spec.priority_level_configuration.name,)


class FlowSchemaStatusController(Controller[FlowSchema]):
    name = "flow-schema-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context, FlowSchema, workers=1)
        users = self.objects.index(_level_of)
        self._levels = self.watches(
            PriorityLevelConfiguration, lambda level: [each.key for each in users[level.key[1]]]
        )

    async def reconcile(self, schema: FlowSchema) -> None:
        (name,) = _level_of(schema)
        found = FlowSchemaCondition(type="Dangling", status="False", reason="Found")
        if not self._levels.get(name):
            found = found.replace(status="True", reason="NotFound", message=f"There is no priority level {name}")
        said = conditions.put(schema.status.conditions, found, self.clock.now())
        await self.client.patch_from(schema, schema.replace(status=schema.status.replace(conditions=said)), "status")
