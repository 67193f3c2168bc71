"""What any node refuses in a security context, whatever its runtime and its host."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from wherry.api.types.core import Pod
from wherry.kubelet.container.state import AnyContainer, PodFailure, SyncError
from wherry.kubelet.settings import NodeSettings

_SAFE_SYSCTLS = (
    "kernel.shm_rmid_forced",
    *(f"net.ipv4.ip_{name}" for name in ("local_port_range", "unprivileged_port_start", "local_reserved_ports")),
    *(f"net.ipv4.tcp_{name}" for name in ("syncookies", "fin_timeout", "rmem", "wmem")),
    *(f"net.ipv4.tcp_keepalive_{name}" for name in ("time", "intvl", "probes")),
    "net.ipv4.ping_group_range",
)
_IPC_SYSCTLS = ("kernel.shm", "kernel.msg", "kernel.sem", "fs.mqueue.")


def sysctls_of(pod: Pod) -> dict[str, str]:
    """Return the pod's sysctls by their dotted names.

    A name may be spelled with slashes, and its dots are then part of a word.
    """
    swap = str.maketrans("./", "/.")
    sysctls = pod.spec.security_context.sysctls if pod.spec.security_context else ()
    return {(s.name.translate(swap) if "/" in s.name.partition(".")[0] else s.name): s.value for s in sysctls}


def inherited(pod: Pod, container: AnyContainer | None, name: str) -> Any:
    own = getattr(container.security_context, name, None) if container else None
    return getattr(pod.spec.security_context, name, None) if own is None else own


def forbidden_sysctls(pod: Pod, settings: NodeSettings) -> Iterator[PodFailure]:
    spec = pod.spec
    for name in sysctls_of(pod):
        is_network = name.startswith("net.")
        is_ipc = name.startswith(_IPC_SYSCTLS)
        if not any(fnmatchcase(name, allowed) for allowed in (*_SAFE_SYSCTLS, *settings.allowed_unsafe_sysctls)):
            yield PodFailure("SysctlForbidden", f"the sysctl {name} is not among the node's allowed unsafe sysctls")
        elif not ((is_network and not spec.host_network) or (is_ipc and not spec.host_ipc)):
            yield PodFailure("SysctlForbidden", f"the sysctl {name} would apply to the whole node")


def check_non_root(pod: Pod, container: AnyContainer, user: int | None, user_name: str = "") -> None:
    """Raise SyncError if a container has `runAsNonRoot` and its user may be root. None is a user with only a name."""
    if user or not inherited(pod, container, "run_as_non_root"):
        return
    if inherited(pod, container, "run_as_user") is not None:
        problem = "container's runAsUser breaks non-root policy"
    elif user is None:
        problem = f"container has runAsNonRoot and image has non-numeric user ({user_name}): set runAsUser"
    else:
        problem = "container has runAsNonRoot and image will run as root: set runAsUser"
    raise SyncError("Failed", problem, "CreateContainerConfigError", awaits_change=True)
