"""The rules for how a container uses the pod's volumes."""

from collections.abc import Mapping

from wherry.api.causes import FieldPath
from wherry.api.types.core import Volume, VolumeMount
from wherry.kinds.podspec.members import AnyContainer
from wherry.kinds.rules import Causes, one_of
from wherry.kinds.volumes import paths


def _place(name: str, path: str, at: FieldPath, path_field: str, volumes: Mapping[str, Volume]) -> Causes:
    if not name:
        yield (at / "name").required()
    if name not in volumes:
        yield (at / "name").not_found(name, "the pod has no valid volume of this name")
    if not path:
        yield (at / path_field).required()


def _options(mount: VolumeMount, at: FieldPath, is_privileged: bool) -> Causes:
    """Validate a mount's options, which Kubernetes reports without the mount's index."""
    if mount.sub_path or mount.sub_path_expr:
        yield from paths.descending(mount.sub_path, at / "subPath")
        yield from paths.descending(mount.sub_path_expr, at / "subPathExpr")
    if (propagation := mount.mount_propagation) is not None:
        yield from one_of(propagation, ("Bidirectional", "HostToContainer", "None"), at / "mountPropagation")
        if propagation == "Bidirectional" and not is_privileged:
            yield (at / "mountPropagation").forbidden("Bidirectional is only for privileged containers")
    if mount.recursive_read_only not in (None, "Disabled"):
        here = at / "recursiveReadOnly"
        if mount.recursive_read_only not in ("Enabled", "IfPossible"):
            yield here.unsupported(mount.recursive_read_only, ("Disabled", "Enabled", "IfPossible"))
        elif not mount.read_only or propagation not in (None, "None"):
            yield here.forbidden("needs readOnly, and no mountPropagation")


def mounts(container: AnyContainer, volumes: Mapping[str, Volume], at: FieldPath) -> Causes:
    devices = {device.name: device.device_path for device in container.volume_devices}
    is_privileged = bool(container.security_context and container.security_context.privileged)
    taken = set()
    for index, mount in enumerate(container.volume_mounts):
        here, path = at[index], mount.mount_path
        yield from _place(mount.name, path, here, "mountPath", volumes)
        if path in taken or path in devices.values():
            yield (here / "mountPath").invalid("must be unique among the container's mounts and devices", path)
        taken.add(path)
        if mount.name in devices:
            yield (here / "name").invalid("must not be in volumeDevices too", mount.name)
        if mount.sub_path and mount.sub_path_expr:
            yield (here / "subPathExpr").invalid("set subPath or subPathExpr, not both", mount.sub_path_expr)
        yield from _options(mount, at, is_privileged)


def devices(container: AnyContainer, volumes: Mapping[str, Volume], at: FieldPath) -> Causes:
    mounted = {mount.name: mount.mount_path for mount in container.volume_mounts}
    names, taken = set(mounted), set(mounted.values())
    for index, device in enumerate(container.volume_devices):
        here = at[index]
        name = device.name
        path = device.device_path
        yield from _place(name, path, here, "devicePath", volumes)
        if name in volumes and not (volumes[name].persistent_volume_claim or volumes[name].ephemeral):
            yield (here / "name").invalid("only a claim or an ephemeral volume can be a block device", name)
        for field, value, used in (("name", name, names), ("devicePath", path, taken)):
            if value in used:
                yield (here / field).invalid("must be unique among the container's mounts and devices", value)
            if value or field != "name":
                used.add(value)
        yield from paths.no_backsteps(path, here / "devicePath")
