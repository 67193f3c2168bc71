"""`ApiLevel`: the version of Kubernetes that a cluster answers as, with its feature gates."""

import re
from collections.abc import Mapping

from wherry.api.gates import CAN_TURN_OFF, CAN_TURN_ON, RELEASES, defaults_of, gates_of
from wherry.api.version import WHERRY
from wherry.frozen import Frozen

DEFAULT_VERSION = "1.36"  # Of a new cluster.
KUBELET_SKEW = 3  # By how many minor versions a kubelet may be older than its API server. It may never be newer.
VERSIONS = tuple(f"1.{minor}" for minor in RELEASES)


def minor_of(version: str | float) -> int | None:
    """Read a version such as `1.35` or `v1.35.2`, whether wherry has it or not. YAML makes a number of the first."""
    text = version if isinstance(version, str) else f"{version:.2f}"
    found = re.fullmatch(r"v?1\.([0-9]{1,3})(\.[0-9]+([-+].*)?)?", text)
    return int(found[1]) if found else None


class ApiLevel(Frozen):
    """It is fixed while a cluster runs, so what depends on it can be worked out once and cached by it."""

    minor: int
    switched: frozenset[str] = frozenset()  # The gates that are not at their default.

    @classmethod
    def of(cls, version: str | float = "", gates: Mapping[str, bool] | None = None) -> "ApiLevel":
        """Return the level that a user asks for. Raises ValueError, which says what can be had."""
        minor = minor_of(version or DEFAULT_VERSION)
        if minor is None or minor not in RELEASES:
            raise ValueError(f"wherry has no Kubernetes version {version!r}. Choose from: {', '.join(VERSIONS)}")
        return cls(minor, frozenset(name for name, is_on in (gates or {}).items() if _switches(minor, name, is_on)))

    def has(self, gate: str) -> bool:
        """Return whether a feature gate is on. A name that no release has is a KeyError."""
        return defaults_of(self.minor)[gate] != (gate in self.switched)

    def switches(self) -> dict[str, bool]:
        """Return the `--feature-gates` that give this level."""
        return {gate: self.has(gate) for gate in sorted(self.switched)}

    @property
    def version(self) -> str:
        """As in `1.34`."""
        return f"1.{self.minor}"

    @property
    def release(self) -> str:
        """As in `1.34.3`."""
        return RELEASES[self.minor]

    @property
    def git_version(self) -> str:
        return f"v{self.release}+wherry.{WHERRY}"

    @property
    def kubelet_version(self) -> str:
        return f"v{self.release}+wherry"


OLDEST, NEWEST = ApiLevel(min(RELEASES)), ApiLevel(max(RELEASES))


def beside_server(version: str, gates: Mapping[str, bool], *, most_behind: int) -> ApiLevel:
    """Return the level of a component whose API server is at `version`, by upstream's skew policy.

    It is the server's own or, if this wherry lacks that, the newest. Raises ValueError if they are too far apart.
    """
    minor = minor_of(version) or 0
    if not OLDEST.minor <= minor <= NEWEST.minor + most_behind:
        raise ValueError(
            f"the API server is at Kubernetes {version}, and this wherry works only with {OLDEST.version} to "
            f"1.{NEWEST.minor + most_behind}. Upgrade {'the cluster' if minor < OLDEST.minor else 'wherry here'}"
        )
    if minor <= NEWEST.minor:
        return ApiLevel.of(version, gates)
    known = {name for name, gate in gates_of(NEWEST.minor).items() if not gate.is_locked and name in CAN_TURN_OFF}
    return ApiLevel.of(NEWEST.version, {name: False for name, is_on in gates.items() if name in known and not is_on})


def _switches(minor: int, name: str, is_on: bool) -> bool:
    """Return whether a gate is asked to leave its default. Raises ValueError if it cannot be as asked."""
    gate = gates_of(minor).get(name)
    if not gate:
        raise ValueError(f"Kubernetes 1.{minor} has no feature gate {name!r}{_hint(minor, name)}")
    if is_on == gate.default:
        return False
    position = "on" if gate.default else "off"
    if gate.is_locked:
        raise ValueError(f"the feature gate {name} is locked {position} in Kubernetes 1.{minor}. Remove it")
    if name not in (CAN_TURN_ON if is_on else CAN_TURN_OFF):
        raise ValueError(f"wherry has the feature gate {name} only as it is by default, which is {position}. Remove it")
    return True


def _hint(minor: int, name: str) -> str:
    from difflib import get_close_matches

    if having := [f"1.{each}" for each in RELEASES if name in gates_of(each)]:
        return f". It is in {' and '.join(having)}"
    close = get_close_matches(name, gates_of(minor), 1, 0.8)
    return f". Did you mean {close[0]}?" if close else ""
