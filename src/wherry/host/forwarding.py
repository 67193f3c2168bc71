"""Turns the forwarding of packets on for a cluster, and off again once nothing needs it.

What was there before is noted in the alias of each cluster's link. So the note lasts exactly as long as the setting
does, which is until the network namespace ends, and the last cluster to go finds it. The note for IPv6 is too long for
an alias, and is in /run.
"""

import json
import re
import socket
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from wherry.frozen import Frozen
from wherry.host.facts import first_line, text_of
from wherry.host.processes import output_of

_SYSCTLS = Path("/proc/sys/net/ipv4")
_SWITCH = _SYSCTLS / "ip_forward"
_REDIRECTS = _SYSCTLS / "conf/all/accept_redirects"
_IPV6_LINKS = Path("/proc/sys/net/ipv6/conf")
_CLUSTER_LINK = re.compile(r"wherry-[0-9a-f]{8}")
_TURNED_ON = r"(?m)^\s*-?net[./]ipv{}[./](ip_forward|conf[./]all[./]forwarding)\s*=\s*1"
_LONGEST_ALIAS = 255


class _Before(Frozen):
    """The machine before forwarding was turned on. Each write to the switch also overwrites the last two."""

    newest_link: int  # By its index.
    accept_redirects: str
    forwarding_links: tuple[str, ...]


def _present_state() -> _Before:
    forwarding = (file.parent.name for file in _SYSCTLS.glob("conf/*/forwarding") if first_line(str(file)) == "1")
    newest, _ = max(socket.if_nameindex())
    return _Before(newest, first_line(str(_REDIRECTS)), tuple(forwarding))


def _other_clusters(link: str) -> list[str]:
    return [name for _, name in socket.if_nameindex() if name != link and _CLUSTER_LINK.fullmatch(name)]


async def _note_on(link: str) -> _Before | None:
    (shown,) = json.loads(await output_of("ip", "-json", "link", "show", "dev", link))
    try:
        return msgspec.json.decode(shown.get("ifalias", ""), type=_Before)
    except msgspec.DecodeError:
        return None


async def turn_on(link: str, version: int = 4) -> None:
    """Turn the forwarding of this version of IP on for the cluster that has this link. Raises OSError."""
    if version == 6:
        _turn_on_ipv6(link)
        return
    is_on = first_line(str(_SWITCH)) == "1"
    if not is_on:
        notes = [_present_state()]
    else:
        notes = [note for other in _other_clusters(link) if (note := await _note_on(other))]
    if notes and len(alias := msgspec.json.encode(notes[0]).decode()) <= _LONGEST_ALIAS:
        await output_of("ip", "link", "set", "dev", link, "alias", alias)
    if not is_on:
        _SWITCH.write_text("1")


class _Ipv6Before(Frozen):
    newest_link: int
    forwarding_links: tuple[str, ...]
    listening_links: tuple[str, ...]  # Those that took routers' advertisements only while they did not forward.


def ipv6_note(link: str) -> Path:
    return Path("/run", f"{link}.forwarding")


def _ipv6_links_with(setting: str, value: str) -> tuple[str, ...]:
    files = _IPV6_LINKS.glob(f"*/{setting}")
    return tuple(file.parent.name for file in files if file.parent.name != "all" and first_line(str(file)) == value)


def _set_ipv6(names: Iterable[str], setting: str, value: str) -> None:
    for name in names:
        with suppress(FileNotFoundError):  # The link has gone.
            (_IPV6_LINKS / name / setting).write_text(value)


def _turn_on_ipv6(link: str) -> None:
    """A machine that forwards drops the default route that a router has advertised, unless its link says not to."""
    if first_line(str(_IPV6_LINKS / "all/forwarding")) == "1":
        for note in filter(Path.exists, map(ipv6_note, _other_clusters(link))):
            ipv6_note(link).write_bytes(note.read_bytes())
        return
    forwarding = _ipv6_links_with("forwarding", "1")
    listening = tuple(name for name in _ipv6_links_with("accept_ra", "1") if name not in (*forwarding, link))
    ipv6_note(link).write_bytes(msgspec.json.encode(_Ipv6Before(max(socket.if_nameindex())[0], forwarding, listening)))
    _set_ipv6(listening, "accept_ra", "2")
    _set_ipv6(["all"], "forwarding", "1")


def _release_ipv6(link: str) -> None:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        before = msgspec.json.decode(ipv6_note(link).read_bytes(), type=_Ipv6Before)
        if not _is_needed(link, before.newest_link, 6):
            _set_ipv6(["all"], "forwarding", "0")
            _set_ipv6(before.forwarding_links, "forwarding", "1")
            _set_ipv6(before.listening_links, "accept_ra", "1")


def _configuration_files() -> Iterator[Path]:
    yield Path("/etc/sysctl.conf")
    for folder in ("/etc", "/run", "/usr/local/lib", "/usr/lib"):
        yield from Path(folder).glob("sysctl.d/*.conf")


def _is_needed(link: str, newest_link: int, version: int) -> bool:
    """Tell whether something else may have come to rely on forwarding, which it found already on.

    Docker, libvirt, a VPN and the like each make a link.
    """
    has_new_link = any(index > newest_link and name != link for index, name in socket.if_nameindex())
    is_configured = any(re.search(_TURNED_ON.format(version), text_of(file)) for file in _configuration_files())
    return bool(_other_clusters(link)) or has_new_link or is_configured


async def release(link: str) -> None:
    """Put forwarding back as it was, if this link is the last of what needs it. Raises OSError."""
    _release_ipv6(link)
    before = await _note_on(link)
    if not before or _is_needed(link, before.newest_link, 4):
        return
    _SWITCH.write_text("0")
    _REDIRECTS.write_text(before.accept_redirects)
    for name in before.forwarding_links:
        with suppress(FileNotFoundError):
            (_SYSCTLS / "conf" / name / "forwarding").write_text("1")
