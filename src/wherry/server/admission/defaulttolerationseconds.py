"""DefaultTolerationSeconds: a pod stays for five minutes on a node that is not ready or cannot be reached."""

from wherry.api.types.core import Pod, Toleration
from wherry.server.api import ApiServer
from wherry.server.chains.admission import AdmissionPlugin, Attributes

_DEFAULTS = tuple(
    Toleration(key=f"node.kubernetes.io/{state}", operator="Exists", effect="NoExecute", toleration_seconds=300)
    for state in ("not-ready", "unreachable")
)


class DefaultTolerationSeconds(AdmissionPlugin):
    name = "DefaultTolerationSeconds"
    operations = ("CREATE", "UPDATE")
    resources = ("pods",)
    sets_defaults = True

    def __init__(self, _: ApiServer) -> None:
        pass

    async def mutate(self, attributes: Attributes) -> None:
        pod: Pod = attributes.object
        keys = {toleration.key for toleration in pod.spec.tolerations if toleration.effect in ("", "NoExecute")}
        if "" not in keys and (missing := tuple(default for default in _DEFAULTS if default.key not in keys)):
            attributes.object = pod.replace(spec=pod.spec.replace(tolerations=pod.spec.tolerations + missing))
