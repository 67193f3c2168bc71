"""Converts between the versions of a custom resource, by setting `apiVersion` or through a webhook."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, cast

from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.types.apiextensions import CustomResourceDefinition
from wherry.api.types.objects import CustomObject, Object
from wherry.api.values import Json
from wherry.kinds import metadata
from wherry.kinds.kind import Kind
from wherry.server.api import ApiServer
from wherry.server.egress.outbound import NotCalled
from wherry.server.large_objects import BackOnTheLoop
from wherry.store.entry import Entry

_WEBHOOK_SECONDS = 30


class VersionConverter:
    def __init__(
        self,
        server: ApiServer,
        definition: CustomResourceDefinition,
        kinds: Mapping[str, Kind[CustomObject]],
        served: str,
    ) -> None:
        """Convert among `kinds`, which are keyed by API version."""
        self._server, self._kinds, self._served = server, kinds, served
        self._webhook = definition.spec.conversion and definition.spec.conversion.webhook
        self.calls_webhook = bool(self._webhook)
        self._stored = f"{definition.spec.group}/{kinds[served].storage_version}"
        self._edition = f"{definition.metadata.uid} {definition.metadata.generation}"

    def read(self, entry: Entry) -> Object:
        """Prune and default a stored object by the present schema. The stored object is left as it is."""
        obj = cast(CustomObject, entry.object)
        kind = self._kinds.get(obj.api_version)
        if entry.fits == self._edition or not kind:
            return obj
        coerced = kind.default(kind.prune(obj, None))
        if coerced != obj:
            return coerced
        entry.fits = self._edition
        return obj

    async def to_stored(self, obj: Any) -> Object:
        return (await self._pruned_in([obj], self._stored))[0]

    async def from_stored(self, objects: Sequence[Object]) -> Sequence[Object]:
        return await self._pruned_in(cast(Sequence[CustomObject], objects), self._served)

    async def convert(self, obj: CustomObject, api_version: str) -> Object:
        """Convert an object to another version, without pruning it."""
        return (await self._converted([obj], api_version))[0]

    async def _pruned_in(self, objects: Sequence[CustomObject], api_version: str) -> Sequence[CustomObject]:
        others = [obj for obj in objects if obj.api_version != api_version]
        if not others:
            return objects
        answers = iter(await self._converted(others, api_version))
        prune = self._kinds[api_version].prune
        return [obj if obj.api_version == api_version else prune(next(answers), None) for obj in objects]

    async def _converted(self, objects: Sequence[CustomObject], api_version: str) -> list[CustomObject]:
        try:
            answers = await self._ask(objects, api_version) if self._webhook else objects
        except NotCalled:
            self._server.outbound.note_skipped(f"that converts {objects[0].kind}", None)
            answers = objects
        except ApiError as error:
            raise ApiError(
                500, f"conversion webhook for {objects[0].api_version}, Kind={objects[0].kind} failed: {error}", ""
            ) from None
        return [answer.replace(api_version=api_version) for answer in answers]

    async def _ask(self, objects: Sequence[CustomObject], api_version: str) -> list[CustomObject]:
        assert self._webhook
        assert self._webhook.client_config
        version = next(name for name in self._webhook.conversion_review_versions if name in ("v1", "v1beta1"))
        uid = self._server.ids.uid()
        request = {"uid": uid, "desiredAPIVersion": api_version, "objects": [json.to_plain(obj) for obj in objects]}
        review = {"apiVersion": f"apiextensions.k8s.io/{version}", "kind": "ConversionReview", "request": request}
        call = partial(self._server.outbound.call_webhook, self._webhook.client_config, review, _WEBHOOK_SECONDS)
        reply = await BackOnTheLoop(call)
        match reply:
            case {"response": {"result": {"status": "Success"}, "convertedObjects": list(converted)} as response} if (
                len(converted) == len(objects) and (version != "v1" or response.get("uid") == uid)
            ):
                return [_checked(obj, answer, api_version) for obj, answer in zip(objects, converted, strict=True)]
            case {"response": {"result": {"message": str(message)}}} if message:
                raise ApiError(500, message)
        raise ApiError(
            500, "the reply lacks the request's uid, the status Success, or one object for each that was sent"
        )


def _checked(original: CustomObject, answer: Json, api_version: str) -> CustomObject:
    """Check a webhook's converted object. Of the metadata, only labels and annotations may change."""
    obj = json.from_plain(answer, CustomObject)
    if (obj.api_version, obj.kind, obj.key, obj.metadata.uid) != (
        api_version,
        original.kind,
        original.key,
        original.metadata.uid,
    ):
        raise ApiError(500, f"{original.metadata.name} came back in another version, or as another object")
    meta = original.metadata.replace(labels=obj.metadata.labels, annotations=obj.metadata.annotations)
    for cause in metadata.on_update(meta, original.metadata):
        raise ApiError(500, f"{cause.field}: {cause.message}")
    return obj.replace(metadata=meta)
