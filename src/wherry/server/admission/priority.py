"""Priority: a pod's priority and preemption policy come from its class, of which only one can be the default."""

from wherry.api.types.core import Pod
from wherry.api.types.scheduling import PriorityClass
from wherry.kinds.defaulting import changed
from wherry.server.api import ApiServer
from wherry.server.chains.admission import AdmissionPlugin, Attributes

_NO_CLASS = PriorityClass(value=0, preemption_policy="PreemptLowerPriority")


class Priority(AdmissionPlugin):
    name = "Priority"
    operations = ("CREATE", "UPDATE")
    resources = ("pods", "priorityclasses.scheduling.k8s.io")
    sets_defaults = True

    def __init__(self, server: ApiServer) -> None:
        self._registry = server.registry

    def _default(self) -> PriorityClass | None:
        """Return the default PriorityClass. A race can leave several, and then the lowest counts."""
        defaults = (each for each in self._registry.peek_all(PriorityClass) if each.global_default)
        return min(defaults, key=lambda each: each.value, default=None)

    async def mutate(self, attributes: Attributes) -> None:
        pod = attributes.object
        if not isinstance(pod, Pod):
            return
        spec = pod.spec
        if attributes.old:
            priority = attributes.old.spec.priority if spec.priority is None else spec.priority
            policy = attributes.old.spec.preemption_policy if spec.preemption_policy is None else spec.preemption_policy
            attributes.object = changed(pod, spec=changed(spec, priority=priority, preemption_policy=policy))
            return
        name = spec.priority_class_name
        chosen = self._registry.peek(PriorityClass, name) if name else self._default() or _NO_CLASS
        if not chosen:
            raise attributes.forbidden(f"no PriorityClass with name {name} was found")
        for field, given, wanted in (
            ("priority", spec.priority, chosen.value),
            ("preemptionPolicy", spec.preemption_policy, chosen.preemption_policy),
        ):
            if given not in (None, wanted):
                raise attributes.forbidden(
                    f"spec.{field} is {given}, but its PriorityClass gives {wanted}: leave it out"
                )
        attributes.object = pod.replace(
            spec=spec.replace(
                priority_class_name=chosen.metadata.name,
                priority=chosen.value,
                preemption_policy=chosen.preemption_policy,
            )
        )

    async def validate(self, attributes: Attributes) -> None:
        new = attributes.object
        default = self._default() if isinstance(new, PriorityClass) and new.global_default else None
        if default and (attributes.operation == "CREATE" or default.key != new.key):
            raise attributes.forbidden(
                f"PriorityClass {default.metadata.name} is already marked as default: unset its globalDefault first"
            )
