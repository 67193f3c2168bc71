"""Lists every resource of a source, in pages."""

import asyncio
from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn

from tqdm import tqdm

from wherry.api.errors import ApiError
from wherry.api.types.apiextensions import CustomResourceDefinition
from wherry.api.types.apiregistration import APIService
from wherry.api.types.objects import CustomObject, Object, Resource, resource_of
from wherry.api.values import Json
from wherry.clock import RealClock
from wherry.kinds.builtin import RESOURCES, STORED
from wherry.pki import contexts
from wherry.pki.contexts import KubeconfigError, KubeContext
from wherry.snapshots.contents import LEFT_OUT, Contents, SnapshotError, Unread, kept_form
from wherry.snapshots.file import MOST_OBJECTS
from wherry.snapshots.source import Source

_PAGE, _MOST_PAGES, _MOST_EXPIRIES = 500, 10_000, 3
_DEFINITIONS, _API_SERVICES = resource_of(CustomResourceDefinition), resource_of(APIService)
# Dependents are read before their owners. An owner that is then missing has really been deleted meanwhile.
_FIRST = ("pods", "replicasets.apps", "jobs.batch", "controllerrevisions.apps", "endpointslices.discovery.k8s.io")


def from_kubeconfig(path: Path | None, context: str = "") -> Contents:
    """Read the cluster of a kubeconfig, or else kubectl's. Raises SnapshotError."""
    try:
        return asyncio.run(_read(contexts.read([path] if path else contexts.usual_files(), context)))
    except KubeconfigError as error:
        raise SnapshotError(str(error)) from None


async def _read(context: KubeContext) -> Contents:
    async with Source(context) as source:
        with tqdm(desc="copying", unit=" objects", disable=None, leave=False) as progress:
            try:
                return await _Reader(source, progress).read(context.namespace)
            except ApiError as error:
                raise SnapshotError(f"{context.server} refuses to say what it serves: {error.code} {error}") from None
            except (KeyError, TypeError, AttributeError) as error:
                raise SnapshotError(f"{context.server} does not answer as Kubernetes does: {error!r}") from None


class _Reader:
    def __init__(self, source: Source, progress: "tqdm[NoReturn]") -> None:
        self._source, self._progress = source, progress
        self._objects: dict[str, list[bytes]] = {}
        self._unread: dict[str, Unread] = {}

    async def read(self, namespace: str) -> Contents:
        said = await self._source.get("/version")
        version = f"1.{(said.get('emulationMinor') or said['minor']).rstrip('+')}"
        groups = {"": ["v1"]}
        for group in (await self._source.get("/apis"))["groups"]:
            groups[group["name"]] = [each["version"] for each in group["versions"]]
        definitions = await self._read(_DEFINITIONS, keeps_plain=True)
        custom = [resource for definition in definitions if (resource := _stored_resource(definition))]
        await self._read(_API_SERVICES)
        built_in = await self._built_in(groups, custom)
        for resource in sorted([*built_in, *custom], key=_order):
            if resource.name not in (*self._objects, *self._unread):
                await self._read(resource)
        time = RealClock().now().replace(microsecond=0)
        return Contents(version, time, self._objects, self._unread, namespace)

    async def _built_in(
        self, groups: dict[str, list[str]], custom: Iterable[Resource[Object]]
    ) -> list[Resource[Object]]:
        """Return the built-in resources that the source serves too, and note those that wherry cannot hold."""
        stored = {(resource.name, resource.version): resource for resource in STORED}
        own_groups = {resource.group for resource in RESOURCES}
        custom_names, custom_groups = {each.name for each in custom}, {each.group for each in custom}
        found: dict[str, Resource[Object]] = {}
        others: dict[str, str] = {}
        for group, versions in groups.items():
            if group not in own_groups | custom_groups:  # To ask for its resources would be to call another server.
                is_custom = _DEFINITIONS.name in self._unread
                why = "its definitions could not be read" if is_custom else "it is aggregated, or newer than wherry"
                self._unread[group] = Unread("", why)
            for version in versions if group in own_groups else ():
                for served in (await self._source.get(f"/apis/{group}/{version}" if group else "/api/v1"))["resources"]:
                    name = f"{served['name']}.{group}".rstrip(".")
                    if "list" not in served["verbs"] or "/" in name or name in LEFT_OUT | custom_names:
                        continue
                    if resource := stored.get((name, version)):
                        found[name] = resource
                    else:
                        others[name] = served["kind"]
        for name in others.keys() - found.keys():
            self._unread[name] = Unread(others[name], "wherry does not have it in a version that the source serves")
        return list(found.values())

    async def _read(self, resource: Resource[Object], *, keeps_plain: bool = False) -> list[Json]:
        """Read one resource. A listing whose page has expired begins again, since it must be of one moment."""
        self._progress.set_postfix_str(resource.name, refresh=False)
        for _ in range(_MOST_EXPIRIES):
            plain: list[Json] = []
            try:
                self._objects[resource.name] = await self._pages(resource, plain if keeps_plain else None)
            except ApiError as error:
                if error.code == 410:
                    continue
                # A custom resource may be unreadable for good, while its conversion webhook is down.
                if error.code not in (403, 404) and resource.type is not CustomObject:
                    raise SnapshotError(f"the source answers {error.code} for {resource.name}: {error}") from None
                why = "you may not list it" if error.code == 403 else f"the source answers {error.code}: {error}"
                self._unread[resource.name] = Unread(resource.kind, why)
            return plain
        raise SnapshotError(f"the source's pages of {resource.name} expired {_MOST_EXPIRIES} times before their end")

    async def _pages(self, resource: Resource[Object], plain: list[Json] | None) -> list[bytes]:
        objects: list[bytes] = []
        room = MOST_OBJECTS - sum(map(len, self._objects.values()))
        envelope = {"apiVersion": resource.api_version, "kind": resource.kind}
        query = {"limit": str(_PAGE)}
        for _ in range(_MOST_PAGES):
            page = await self._source.get("/" + "/".join(resource.path()), query)
            items = [envelope | item for item in page.get("items") or ()]
            objects += map(kept_form, items)
            if plain is not None:
                plain += items
            self._progress.update(len(items))
            if len(objects) > room:
                raise SnapshotError(f"the source has more than {MOST_OBJECTS:,} objects, which is the limit")
            if not (token := page["metadata"].get("continue")):
                return objects
            if token == query.get("continue"):
                break
            query["continue"] = token
        raise SnapshotError(f"the source's pages of {resource.name} never end")


def _stored_resource(definition: Json) -> Resource[Object] | None:
    """Return a custom resource in its stored version if that is served, as the source then has nothing to convert."""
    spec = definition["spec"]
    served = sorted((each for each in spec["versions"] if each["served"]), key=lambda each: not each["storage"])
    if not served:
        return None
    names, is_namespaced = spec["names"], spec["scope"] == "Namespaced"
    return Resource(spec["group"], served[0]["name"], names["plural"], names["kind"], is_namespaced, CustomObject)


def _order(resource: Resource[Object]) -> int:
    return _FIRST.index(resource.name) if resource.name in _FIRST else len(_FIRST)
