"""Applies manifests to a cluster, and finds kinds by the names that kubectl knows them by."""

import re
from collections.abc import Awaitable, Callable, Sequence
from difflib import get_close_matches

from wherry.api.codecs import json
from wherry.api.errors import ApiError, bad_request
from wherry.api.requests import DiscoveredResource, Patch, PatchType, Request
from wherry.api.schema import ANY, schema_of
from wherry.api.types.meta import PartialObjectMetadata
from wherry.api.types.objects import CustomObject, Object, Resource
from wherry.client.base import Client
from wherry.client.manifests import Manifest
from wherry.frozen import replace
from wherry.kinds.builtin import RESOURCES

FOUNDATIONS = ("Namespace", "CustomResourceDefinition")  # Others need these, wherever in the files they stand.
_BUILT_IN = {(resource.api_version, resource.kind): resource for resource in RESOURCES}


def _unknown(what: str, name: str, known: Sequence[str]) -> ApiError:
    close = get_close_matches(name, known, 1)
    return ApiError(404, f"the cluster has no {what} {name!r}" + (f". Did you mean {close[0]}?" if close else ""))


def resolve(name: str, served: Sequence[DiscoveredResource]) -> Resource[Object]:
    """Find a resource by its plural, singular, short name or kind, with or without its group."""
    word, dot, rest = name.lower().partition(".")
    for each in served:
        resource = each.resource
        if word in _words(each) and (
            not dot or rest in (resource.group, f"{resource.version}.{resource.group}".rstrip("."))
        ):
            return resource
    known = [
        f"{word}{suffix}" for each in served for word in _words(each) for suffix in ("", f".{each.resource.group}")
    ]
    raise _unknown("kind", name.lower(), [spelling.rstrip(".") for spelling in known])


def _words(served: DiscoveredResource) -> tuple[str, ...]:
    return served.resource.plural, served.singular, served.resource.kind.lower(), *served.short_names


def check(manifest: Manifest) -> None:
    """Raise a 400 for a built-in object with an unknown field, or with a value of the wrong type."""
    content = manifest.content
    cls = resource.type if (resource := _BUILT_IN.get((content["apiVersion"], content["kind"]))) else CustomObject
    unknown: list[str] = []
    try:
        json.from_plain(content, cls, unknown.append)
    except ApiError as error:
        hint = ". Put it in quotes if it is text" if "Expected `str" in error.message else ""
        raise manifest.refusal(
            bad_request(error.message + hint), error.message.split(": ")[1].removesuffix("[...]")
        ) from None
    for path in (notice.partition('"')[2][:-1] for notice in unknown):
        *parents, name = re.sub(r"\[\d+\]", ".", path).split(".")
        schema = schema_of(cls if resource else PartialObjectMetadata)
        for parent in parents:
            schema = schema.child(parent) or ANY
        close = get_close_matches(name, schema.fields, 1)
        hint = f". Did you mean {close[0]}?" if close else ""
        raise manifest.refusal(bad_request(f"{path} is not a field of {content['kind']}{hint}"), path)


def is_foundation(manifest: Manifest) -> bool:
    return manifest.content["kind"] in FOUNDATIONS


async def apply(
    client: Client, manifests: Sequence[Manifest], settle: Callable[[], Awaitable[None]], *, creates: bool = False
) -> list[Object]:
    """Apply manifests by server-side apply, forcing conflicts. The results keep the manifests' order."""
    for manifest in manifests:
        check(manifest)
    results: dict[int, Object] = {}
    for are_foundations in (True, False):
        if results:
            await settle()  # A namespace gets its ServiceAccount, and a definition its resource.
        served = await client.discover()
        for index, manifest in enumerate(manifests):
            if is_foundation(manifest) == are_foundations:
                try:
                    results[index] = await _apply(client, manifest, served, creates)
                except ApiError as error:
                    raise manifest.refusal(error, error.causes[0].field if error.causes else "") from None
    return [results[index] for index in sorted(results)]


async def _apply(client: Client, manifest: Manifest, served: Sequence[DiscoveredResource], creates: bool) -> Object:
    content = manifest.content
    api_version = content["apiVersion"]
    kind = content["kind"]
    group, _, version = api_version.rpartition("/")
    resource = next(
        (each.resource for each in served if (each.resource.group, each.resource.kind) == (group, kind)), None
    )
    if not resource:
        homes = [each.resource.api_version for each in served if each.resource.kind == kind]
        if homes:
            raise ApiError(404, f"the apiVersion of {kind} is {homes[0]}, not {api_version}")
        raise _unknown("kind", kind, [each.resource.kind for each in served])
    resource = _BUILT_IN.get((api_version, kind)) or replace(resource, version=version)
    # What `kubectl get -o yaml` printed can be applied again.
    metadata = {k: v for k, v in content["metadata"].items() if k not in ("managedFields", "resourceVersion", "uid")}
    content = content | {"metadata": metadata}
    request = Request("create", resource, metadata.get("namespace") or "", field_validation="Strict")
    if metadata.get("name") and not creates:
        request = replace(
            request, verb="patch", name=metadata["name"], patch=Patch(PatchType.APPLY, content, force=True)
        )
    else:
        request = replace(request, body=json.from_plain(content, resource.type), document=content)
    reply = await client.send(request)
    assert reply
    return reply
