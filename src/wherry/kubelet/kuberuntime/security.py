"""Turns security contexts into the runtime's terms, and names what this host cannot honour."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from wherry.api.types.core import AppArmorProfile, Pod, PodSecurityContext, SeccompProfile, SecurityContext
from wherry.frozen import Frozen, field
from wherry.host.profile import HostProfile
from wherry.kubelet.container.security_context import check_non_root, forbidden_sysctls, inherited, sysctls_of
from wherry.kubelet.container.state import AnyContainer, PodFailure, containers_of
from wherry.kubelet.cri import messages as m
from wherry.kubelet.settings import NodeSettings

IdMappings = tuple[m.IDMapping, ...]  # None are given for a pod that shares the host's users.
_POD, _CONTAINER, _NODE, _TARGET = range(4)  # Whose namespace.
_PROFILES = {"RuntimeDefault": 0, "Unconfined": 1, "Localhost": 2}
_MASKED = (
    *(f"/proc/{name}" for name in ("asound", "acpi", "interrupts", "kcore", "keys", "latency_stats", "timer_list")),
    *(f"/proc/{name}" for name in ("timer_stats", "sched_debug", "scsi")),
    *("/sys/firmware", "/sys/devices/virtual/powercap"),
)
_READ_ONLY = tuple(f"/proc/{name}" for name in ("bus", "fs", "irq", "sys", "sysrq-trigger"))


class HostFeatures(Frozen, kw_only=True):
    apparmor: bool = False
    selinux: bool = False
    strict_groups: bool = False
    cdi: bool = True  # Whether the runtime applies CDI devices itself.
    handlers: Mapping[str, m.RuntimeHandlerFeatures] = field(default_factory=dict)  # The default one has no name.
    profile: HostProfile = HostProfile()


def unsupported(pod: Pod, settings: NodeSettings, features: HostFeatures) -> Iterator[PodFailure]:
    spec = pod.spec
    context = pod.spec.security_context or PodSecurityContext()
    yield from forbidden_sysctls(pod, settings)
    if spec.host_users is False and features.profile.is_rootless:
        yield PodFailure("UserNamespacesNotSupported", "without root, there are too few ids for hostUsers: false")
    elif spec.host_users is False and not any(each.user_namespaces for each in features.handlers.values()):
        yield PodFailure(
            "UserNamespacesNotSupported", "hostUsers: false needs containerd 2 and runc 1.2, or later ones"
        )
    if context.supplemental_groups_policy == "Strict" and not features.strict_groups:
        yield PodFailure("SupplementalGroupsPolicyNotSupported", "the runtime lacks supplementalGroupsPolicy: Strict")
    if spec.host_pid and features.profile.is_rootless:
        yield PodFailure("HostPIDNotSupported", "without root, a pod cannot share the host's processes (hostPID: true)")
    for container in containers_of(pod):
        yield from _unsupported_in(pod, container, features)


def _unsupported_in(pod: Pod, container: AnyContainer, features: HostFeatures) -> Iterator[PodFailure]:
    if (profile := _apparmor_profile(pod, container)) and profile.type != "Unconfined" and not features.apparmor:
        yield PodFailure("AppArmor", "Cannot enforce AppArmor: it is not enabled on the host")
    ids = (*(inherited(pod, container, name) or 0 for name in ("run_as_user", "run_as_group")), *_groups(pod))
    if max(ids) > (highest := features.profile.highest_id):
        remedy = "Use a lower one, or give wherry's user more in /etc/subuid and /etc/subgid"
        yield PodFailure("IDNotMapped", f"without root, ids end at {highest}, and the pod has {max(ids)}. {remedy}")
    is_recursive = any(mount.recursive_read_only == "Enabled" for mount in container.volume_mounts)
    if is_recursive and not any(each.recursive_read_only_mounts for each in features.handlers.values()):
        yield PodFailure("RecursiveReadOnlyNotSupported", "a recursively read-only mount needs containerd 2 or later")


def wants_selinux(pod: Pod) -> bool:
    return any(_selinux(pod, container) for container in containers_of(pod))


def _apparmor_profile(pod: Pod, container: AnyContainer) -> AppArmorProfile | None:
    profile: AppArmorProfile | None = inherited(pod, container, "app_armor_profile")
    return profile


def _selinux(pod: Pod, container: AnyContainer | None) -> m.SELinuxOption | None:
    given = inherited(pod, container, "se_linux_options")
    if not given or not (given.user or given.role or given.type or given.level):
        return None
    return m.SELinuxOption(user=given.user, role=given.role, type=given.type, level=given.level)


def _profile(profile: SeccompProfile | AppArmorProfile, folder: Path = Path()) -> m.SecurityProfile:
    reference = str(folder / profile.localhost_profile) if profile.localhost_profile else ""
    return m.SecurityProfile(profile_type=_PROFILES[profile.type], localhost_ref=reference)


def _number(value: int | None) -> m.Int64Value | None:
    return None if value is None else m.Int64Value(value=value)


def _groups(pod: Pod) -> tuple[int, ...]:
    context = pod.spec.security_context or PodSecurityContext()
    return (*(() if context.fs_group is None else (context.fs_group,)), *context.supplemental_groups)


def _namespaces(pod: Pod, ids: IdMappings, target_id: str = "") -> m.NamespaceOption:
    spec = pod.spec
    if spec.host_pid:
        pid = _NODE
    elif spec.share_process_namespace:
        pid = _POD
    else:
        pid = _TARGET if target_id else _CONTAINER
    return m.NamespaceOption(
        network=_NODE if spec.host_network else _POD,
        ipc=_NODE if spec.host_ipc else _POD,
        pid=pid,
        target_id=target_id if pid == _TARGET else "",
        userns_options=m.UserNamespace(mode=_POD, uids=ids, gids=ids) if ids else None,
    )


def sandbox_security(pod: Pod, cgroup: str, ids: IdMappings) -> m.LinuxPodSandboxConfig:
    user = inherited(pod, None, "run_as_user")
    context = m.LinuxSandboxSecurityContext(
        namespace_options=_namespaces(pod, ids),
        selinux_options=_selinux(pod, None),
        run_as_user=_number(user),
        run_as_group=None if user is None else _number(inherited(pod, None, "run_as_group")),
        supplemental_groups=_groups(pod),
        privileged=any(each.security_context and each.security_context.privileged for each in containers_of(pod)),
        seccomp=m.SecurityProfile(profile_type=_PROFILES["RuntimeDefault"]),
    )
    return m.LinuxPodSandboxConfig(cgroup_parent=cgroup, security_context=context, sysctls=sysctls_of(pod))


def container_security(
    pod: Pod,
    container: AnyContainer,
    image: m.Image,
    settings: NodeSettings,
    profiles: Path,
    target_id: str,
    ids: IdMappings,
) -> m.LinuxContainerSecurityContext:
    own = container.security_context or SecurityContext()
    user, name = _user(pod, container, image)
    default_seccomp = SeccompProfile(type="RuntimeDefault" if settings.seccomp_default else "Unconfined")
    apparmor = _apparmor_profile(pod, container)
    is_masked = own.proc_mount != "Unmasked"
    capabilities = own.capabilities
    return m.LinuxContainerSecurityContext(
        capabilities=m.Capability(add_capabilities=capabilities.add, drop_capabilities=capabilities.drop)
        if capabilities
        else None,
        privileged=bool(own.privileged),
        namespace_options=_namespaces(pod, ids, target_id),
        selinux_options=_selinux(pod, container),
        run_as_user=_number(user),
        run_as_username=name,
        run_as_group=_number(inherited(pod, container, "run_as_group")),
        readonly_rootfs=bool(own.read_only_root_filesystem),
        supplemental_groups=_groups(pod),
        supplemental_groups_policy=int(inherited(pod, None, "supplemental_groups_policy") == "Strict"),
        no_new_privs=own.allow_privilege_escalation is False,
        masked_paths=_MASKED if is_masked else (),
        readonly_paths=_READ_ONLY if is_masked else (),
        seccomp=_profile(inherited(pod, container, "seccomp_profile") or default_seccomp, profiles),
        apparmor=_profile(apparmor) if apparmor else None,
    )


def _user(pod: Pod, container: AnyContainer, image: m.Image) -> tuple[int | None, str]:
    """Return the container's user: a number, or else a name that the image gives."""
    stated = inherited(pod, container, "run_as_user")
    if stated is not None:
        user = stated
    elif image.uid:
        user = image.uid.value
    else:
        user = None if image.username else 0
    check_non_root(pod, container, user, image.username)
    return user, image.username if user is None else ""
