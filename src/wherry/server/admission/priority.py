"""Priority: a pod's priority and preemption policy come from its class, of which only one can be the default."""

from wherry.api.types.core import Pod
from wherry.api.types.scheduling import PriorityClass
from wherry.kinds.shaping import changed
from wherry.server.admission.chain import Attempt, Plugin
from wherry.server.api import ApiServer

_NO_CLASS = PriorityClass(value=0, preemption_policy="PreemptLowerPriority")


class Priority(Plugin):
    name = "Priority"
    operations = ("CREATE", "UPDATE")
    resources = ("pods", "priorityclasses.scheduling.k8s.io")
    sets_defaults = True

    def __init__(self, server: ApiServer) -> None:
        self._catalog = server.catalog

    def _default(self) -> PriorityClass | None:
        """A race can leave several, and then the lowest counts."""
        defaults = (each for each in self._catalog.peek_all(PriorityClass) if each.global_default)
        return min(defaults, key=lambda each: each.value, default=None)

    async def mutate(self, attempt: Attempt) -> None:
        pod = attempt.object
        if not isinstance(pod, Pod):
            return
        spec = pod.spec
        if attempt.old:
            priority = attempt.old.spec.priority if spec.priority is None else spec.priority
            policy = attempt.old.spec.preemption_policy if spec.preemption_policy is None else spec.preemption_policy
            attempt.object = changed(pod, spec=changed(spec, priority=priority, preemption_policy=policy))
            return
        name = spec.priority_class_name
        chosen = self._catalog.peek(PriorityClass, name) if name else self._default() or _NO_CLASS
        if not chosen:
            raise attempt.forbidden(f"no PriorityClass with name {name} was found")
        for field, given, wanted in (
            ("priority", spec.priority, chosen.value),
            ("preemptionPolicy", spec.preemption_policy, chosen.preemption_policy),
        ):
            if given not in (None, wanted):
                raise attempt.forbidden(f"spec.{field} is {given}, but its PriorityClass gives {wanted}: leave it out")
        attempt.object = pod.replace(
            spec=spec.replace(
                priority_class_name=chosen.metadata.name,
                priority=chosen.value,
                preemption_policy=chosen.preemption_policy,
            )
        )

    async def validate(self, attempt: Attempt) -> None:
        new = attempt.object
        default = self._default() if isinstance(new, PriorityClass) and new.global_default else None
        if default and (attempt.operation == "CREATE" or default.key != new.key):
            raise attempt.forbidden(
                f"PriorityClass {default.metadata.name} is already marked as default: unset its globalDefault first"
            )
