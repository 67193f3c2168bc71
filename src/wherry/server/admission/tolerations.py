"""DefaultTolerationSeconds: a pod stays for five minutes on a node that is not ready or cannot be reached."""

from wherry.api.types.core import Pod, Toleration
from wherry.server.admission.chain import Attempt, Plugin
from wherry.server.api import ApiServer

_DEFAULTS = tuple(
    Toleration(key=f"node.kubernetes.io/{state}", operator="Exists", effect="NoExecute", toleration_seconds=300)
    for state in ("not-ready", "unreachable")
)


class DefaultTolerationSeconds(Plugin):
    name = "DefaultTolerationSeconds"
    operations = ("CREATE", "UPDATE")
    resources = ("pods",)
    sets_defaults = True

    def __init__(self, _: ApiServer) -> None:
        pass

    async def mutate(self, attempt: Attempt) -> None:
        pod: Pod = attempt.object
        keys = {toleration.key for toleration in pod.spec.tolerations if toleration.effect in ("", "NoExecute")}
        if "" not in keys and (missing := tuple(default for default in _DEFAULTS if default.key not in keys)):
            attempt.object = pod.replace(spec=pod.spec.replace(tolerations=pod.spec.tolerations + missing))
