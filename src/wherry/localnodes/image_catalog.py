"""The list of a cluster's imported images, which a ConfigMap holds. The images themselves are only on the nodes."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

import msgspec

from wherry.api import conditions, version
from wherry.api.types.core import ConfigMap, Node
from wherry.api.types.meta import ObjectMeta
from wherry.client.base import Client, ignoring
from wherry.kubelet.images.node_images import NodeImage

NAME, NAMESPACE = "imported-images", "kube-system"
_KEY = "images.json"
_MOST_EARLIER, _MOST_REMOVED = 5, 500


class CatalogEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    digest: str  # Empty once the image is removed, so that a node that was away removes it too.
    time: float
    earlier: tuple[str, ...] = ()  # What the name stood for before.

    def is_needed_by(self, held: NodeImage | None) -> bool:
        """Tell whether a node must get this image. One that has since got another of that name keeps its own."""
        if not self.digest or (held and held.digest == self.digest):
            return False
        return not held or held.digest in self.earlier or held.time < self.time

    def removes(self, held: NodeImage | None) -> bool:
        return bool(not self.digest and held and held.is_imported and held.digest in self.earlier)


Catalog = Mapping[str, CatalogEntry]


def catalog_in(holder: ConfigMap | None) -> Catalog:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(holder.data.get(_KEY, "{}") if holder else "{}", type=dict[str, CatalogEntry])
    return {}


def _succeeding(entry: CatalogEntry | None, digest: str, time: float) -> CatalogEntry:
    earlier = [each for each in (*entry.earlier, entry.digest) if each not in ("", digest)] if entry else []
    return CatalogEntry(digest, time, tuple(earlier[-_MOST_EARLIER:]))


def with_imported(catalog: Catalog, images: Iterable[NodeImage]) -> Catalog:
    """Return the catalog with those of a server's own images that were imported since their entries were made."""
    changed = dict(catalog)
    for image in images:
        entry = catalog.get(image.name)
        if image.is_imported and (not entry or (entry.digest != image.digest and entry.time < image.time)):
            changed[image.name] = _succeeding(entry, image.digest, image.time)
    return changed


def without(catalog: Catalog, names: Iterable[str], now: float) -> Catalog:
    changed = {**catalog, **{name: _succeeding(catalog[name], "", now) for name in names if name in catalog}}
    removed = sorted((name for name, entry in changed.items() if not entry.digest), key=lambda name: changed[name].time)
    forgotten = set(removed[:-_MOST_REMOVED])
    return {name: entry for name, entry in changed.items() if name not in forgotten}


async def change(client: Client, how: Callable[[Catalog], Catalog]) -> Catalog:
    """Change the catalog, and return it. Raises ApiError."""
    while True:
        holder = await client.find(ConfigMap, NAME, NAMESPACE)
        changed = how(catalog := catalog_in(holder))
        if changed == catalog:
            return catalog
        data = {_KEY: msgspec.json.encode(changed).decode()}
        with ignoring("AlreadyExists", "Conflict", "NotFound"):
            if holder:
                await client.patch_from(holder, holder.replace(data=data))
            else:
                await client.create(ConfigMap(metadata=ObjectMeta(name=NAME, namespace=NAMESPACE), data=data))
            return changed


def takes_images(node: Node) -> bool:
    info = node.status.node_info
    return version.is_wherry(info.kubelet_version) and info.container_runtime_version.startswith("containerd:")


def is_reachable(node: Node) -> bool:
    has_port = bool(node.status.daemon_endpoints.kubelet_endpoint.port)
    return has_port and conditions.is_true(node.status.conditions, "Ready")
