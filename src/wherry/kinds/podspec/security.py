"""The rules for security contexts and for the host's namespaces."""

import re

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.remembered import passed_once
from wherry.api.types.core import PodSecurityContext, PodSpec, SecurityContext
from wherry.kinds.podspec import profiles, windows
from wherry.kinds.podspec.members import located
from wherry.kinds.rules import Causes, between, one_of

_SYSCTL_PART = r"[a-z0-9](?:[-_a-z0-9]*[a-z0-9])?"
_sysctl_name = names.form(rf"{_SYSCTL_PART}(?:[./]{_SYSCTL_PART})*", 253, "a sysctl's name, such as kernel.sem")
_NETWORK_SYSCTL = re.compile(r"net[./]")
_IPC_SYSCTL = re.compile(
    r"kernel[./](?:sem|msg|shm|shm(?:all|max|mni|_rmid_forced)|msg(?:max|mnb|mni))\Z|fs[./]mqueue[./]"
)


def unix_id(value: int | None, at: FieldPath) -> Causes:
    return between(value, 0, 2**31 - 1, at)


def _either_context(context: SecurityContext | PodSecurityContext, at: FieldPath) -> Causes:
    yield from unix_id(context.run_as_user, at / "runAsUser")
    yield from unix_id(context.run_as_group, at / "runAsGroup")
    yield from profiles.seccomp(context.seccomp_profile, at / "seccompProfile")
    yield from profiles.app_armor(context.app_armor_profile, at / "appArmorProfile")
    if context.windows_options:
        yield from windows.options(context.windows_options, at / "windowsOptions")


@passed_once
def container_context(context: SecurityContext, at: FieldPath, host_users: bool | None) -> Causes:
    yield from _either_context(context, at)
    yield from one_of(context.proc_mount, ("Default", "Unmasked"), at / "procMount")
    if context.proc_mount == "Unmasked" and host_users is not False:
        yield (at / "procMount").invalid("needs hostUsers to be false", context.proc_mount)
    is_mighty = context.privileged or (context.capabilities and "CAP_SYS_ADMIN" in context.capabilities.add)
    if is_mighty and context.allow_privilege_escalation is False:
        yield at.invalid("allowPrivilegeEscalation cannot be false beside privileged or CAP_SYS_ADMIN")


def _sysctls(context: PodSecurityContext, at: FieldPath, host_network: bool, host_ipc: bool) -> Causes:
    seen = set()
    for index, sysctl in enumerate(context.sysctls):
        here, name = at[index] / "name", sysctl.name
        if not name:
            yield here.required()
        elif problem := _sysctl_name(name):
            yield here.invalid(problem, name)
        elif name in seen:
            yield here.duplicate(name)
        seen.add(name)
        if (host_network and _NETWORK_SYSCTL.match(name)) or (host_ipc and _IPC_SYSCTL.match(name)):
            yield here.invalid("would change the host, whose namespace the pod shares", name)


@passed_once
def _pod_context(context: PodSecurityContext, at: FieldPath, host_network: bool, host_ipc: bool) -> Causes:
    yield from _either_context(context, at)
    yield from unix_id(context.fs_group, at / "fsGroup")
    for index, group in enumerate(context.supplemental_groups):
        yield from unix_id(group, (at / "supplementalGroups")[index])
    yield from _sysctls(context, at / "sysctls", host_network, host_ipc)
    yield from one_of(context.fs_group_change_policy, ("Always", "OnRootMismatch"), at / "fsGroupChangePolicy")
    yield from one_of(context.supplemental_groups_policy, ("Merge", "Strict"), at / "supplementalGroupsPolicy")
    yield from one_of(context.se_linux_change_policy, ("Recursive",), at / "seLinuxChangePolicy")


def _user_namespace(spec: PodSpec, at: FieldPath) -> Causes:
    for field, is_set in (("hostNetwork", spec.host_network), ("HostPID", spec.host_pid), ("HostIPC", spec.host_ipc)):
        if is_set:
            yield (at / field).forbidden("cannot be used when hostUsers is false")
    for container, here in located(spec, at):
        if container.volume_devices:
            yield (here / "volumeDevices").forbidden("cannot be used when hostUsers is false")


def validate(spec: PodSpec, at: FieldPath) -> Causes:
    if spec.security_context:
        yield from _pod_context(spec.security_context, at / "securityContext", spec.host_network, spec.host_ipc)
    if spec.share_process_namespace and spec.host_pid:
        yield (at / "securityContext.shareProcessNamespace").invalid("cannot be used with hostPID", True)
    if spec.host_users is False:
        yield from _user_namespace(spec, at)
    yield from windows.host_processes(spec, at)
    if spec.os:
        yield from windows.operating_system(spec, spec.os.name, at)
