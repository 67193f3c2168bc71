"""How upstream's kubelet differs on Windows, for the simulated nodes that stand for it."""

from collections.abc import Iterator

from wherry.api.types.core import Pod
from wherry.kubelet.container.security_context import inherited
from wherry.kubelet.container.state import AnyContainer, PodFailure, SyncError

LABELS = {"node.kubernetes.io/windows-build": "10.0.20348"}  # That of Windows Server 2022.
_ADMINISTRATOR = "containeradministrator"


def unsupported(pod: Pod) -> Iterator[PodFailure]:
    if pod.spec.host_users is False:
        yield PodFailure("UserNamespacesNotSupported", "Windows has no user namespaces, which hostUsers: false needs")
    if pod.spec.resources and (pod.spec.resources.requests or pod.spec.resources.limits):
        yield PodFailure("PodLevelResourcesNotSupported", "a pod on Windows cannot have resources of its own")


def check_non_root(pod: Pod, container: AnyContainer) -> None:
    """Raise SyncError if a container has `runAsNonRoot` and names the administrator. `runAsUser` means nothing here."""
    options = (each.windows_options for each in (container.security_context, pod.spec.security_context) if each)
    user = next((each.run_as_user_name for each in options if each and each.run_as_user_name), "")
    if user.lower() == _ADMINISTRATOR and inherited(pod, container, "run_as_non_root"):
        problem = f"container's runAsUserName ({user}) breaks non-root policy"
        raise SyncError("Failed", problem, "CreateContainerConfigError", awaits_change=True)
