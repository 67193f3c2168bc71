"""Logs in to iSCSI targets and out of them, through open-iscsi's `iscsiadm`. Everything here raises OSError."""

import hashlib
from collections.abc import Iterator, Mapping

from wherry.api.types.core import ISCSIPersistentVolumeSource, ISCSIVolumeSource
from wherry.frozen import Frozen
from wherry.host.processes import find_program, run

IscsiSource = ISCSIVolumeSource | ISCSIPersistentVolumeSource
_EXISTS, _NOT_FOUND = 15, 21  # Exit codes.
_CHAP_KEYS = ("username", "password", "username_in", "password_in")
_SECONDS = 150  # Longer than iscsiadm goes on trying to log in.


async def _iscsiadm(what: str, *arguments: str, tolerated: int = 0) -> int:
    outcome = await run("iscsiadm", *arguments, timeout=_SECONDS)
    if outcome.code not in (0, tolerated):
        raise OSError(f"iscsiadm could not {what}: {outcome.errors}")
    return outcome.code


async def _set(record: tuple[str, ...], name: str, value: str) -> None:
    await _iscsiadm(f"set {name}", *record, "--op=update", f"--name={name}", f"--value={value}")


async def _set_chap(record: tuple[str, ...], prefix: str, secret: Mapping[str, bytes]) -> None:
    await _set(record, f"{prefix}.authmethod", "CHAP")
    for name in (f"{prefix}.{key}" for key in _CHAP_KEYS):
        if value := secret.get(name, b"").decode(errors="replace").partition("\0")[0]:
            await _set(record, name, value)


class Session(Frozen):
    portal: str
    iqn: str
    interface: str

    @property
    def _record(self) -> tuple[str, ...]:
        return "--mode=node", f"--portal={self.portal}", f"--targetname={self.iqn}", f"--interface={self.interface}"

    def links(self, lun: int) -> list[str]:
        """Return how the names that udev gives a LUN can end. It writes an IPv6 address without brackets."""
        portals = {self.portal, self.portal.replace("[", "").replace("]", "")}
        return [f"ip-{portal}-iscsi-{self.iqn}-lun-{lun}" for portal in sorted(portals)]

    async def log_in(self, source: IscsiSource, secret: Mapping[str, bytes]) -> bool:
        """Log in and look for LUNs, and tell whether the session is new."""
        if not find_program("iscsiadm"):
            raise OSError("the node needs `iscsiadm`, which is in the package open-iscsi or iscsi-initiator-utils")
        if (await run("iscsiadm", *self._record, "--rescan")).code == 0:  # That takes a session.
            return False
        if source.initiator_name:
            interface = "--mode=iface", f"--interface={self.interface}"
            await _iscsiadm("make an interface", *interface, "--op=new", tolerated=_EXISTS)
            await _set(interface, "iface.initiatorname", source.initiator_name)
        discovery = (
            "--mode=discoverydb",
            "--type=sendtargets",
            f"--portal={self.portal}",
            f"--interface={self.interface}",
        )
        await _iscsiadm(f"note the portal {self.portal}", *discovery, "--op=new")
        if source.chap_auth_discovery:
            await _set_chap(discovery, "discovery.sendtargets.auth", secret)
        # With only `new`, the records that others have made of the portal's targets stay as they are.
        await _iscsiadm(f"discover the targets at {self.portal}", *discovery, "--discover", "--op=new")
        if source.chap_auth_session:
            await _set_chap(self._record, "node.session.auth", secret)
        await _set(self._record, "node.startup", "manual")  # After a reboot, the volume may be another node's.
        return (
            await _iscsiadm(f"log in to {self.iqn} at {self.portal}", *self._record, "--login", tolerated=_EXISTS) == 0
        )

    async def log_out(self) -> None:
        await _iscsiadm(f"log out of {self.iqn}", *self._record, "--logout", tolerated=_NOT_FOUND)
        await _iscsiadm(f"forget {self.iqn}", *self._record, "--op=delete", tolerated=_NOT_FOUND)


def sessions_of(source: IscsiSource) -> Iterator[Session]:
    interface = source.iscsi_interface or "default"
    if source.initiator_name:
        if interface != "default":
            raise OSError("give an iSCSI volume either initiatorName or an iscsiInterface that has that name")
        interface = f"wherry-{hashlib.sha256(source.initiator_name.encode()).hexdigest()[:12]}"
    for portal in dict.fromkeys((source.target_portal, *source.portals)):
        has_port = ":" in portal.rpartition("]")[2]
        yield Session(portal if has_port else f"{portal}:3260", source.iqn, interface)
