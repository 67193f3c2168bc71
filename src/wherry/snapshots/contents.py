"""`Contents`: a cluster's objects at one moment, as JSON and without the values of its Secrets."""

from collections.abc import Mapping, Sequence
from datetime import datetime

import msgspec

from wherry.api.level import NEWEST, OLDEST, ApiLevel, minor_of
from wherry.api.values import Json
from wherry.frozen import Frozen, field
from wherry.snapshots import secrets

# These tell of the past, or are the cluster's own state of the moment.
LEFT_OUT = frozenset({"events", "events.events.k8s.io", "leases.coordination.k8s.io", "componentstatuses"})
# Nobody applies these, and who owns which of their fields would be half of a snapshot.
_WITHOUT_MANAGERS = frozenset({"Pod", "ReplicaSet", "ControllerRevision", "EndpointSlice"})


class SnapshotError(RuntimeError):
    """A cluster or a snapshot's file cannot be read. The message names the cause."""


class Unread(Frozen):
    """A resource or an API group that is not in a snapshot."""

    kind: str  # Empty for a whole group.
    why: str  # As in `you may not list them`.


class Contents(Frozen):
    version: str  # The source's, as in `1.33`.
    time: datetime
    objects: Mapping[str, Sequence[bytes]]  # By resource, as in `deployments.apps`, in the version that is stored.
    unread: Mapping[str, Unread] = field(default_factory=dict)  # By resource or by group.
    namespace: str = ""  # That of the kubeconfig's context.

    @property
    def level(self) -> ApiLevel:
        """The nearest version that wherry has."""
        return ApiLevel(min(max(minor_of(self.version) or NEWEST.minor, OLDEST.minor), NEWEST.minor))

    @property
    def count(self) -> int:
        return sum(map(len, self.objects.values()))


def kept_form(obj: Json) -> bytes:
    """Encode an object as a snapshot keeps it. The object is changed on the way."""
    metadata = obj["metadata"]
    metadata.pop("resourceVersion", None)
    if obj["kind"] in _WITHOUT_MANAGERS and metadata.get("ownerReferences"):
        metadata.pop("managedFields", None)
    secrets.remove_values(obj)
    return msgspec.json.encode(obj)
