"""MutatingAdmissionWebhook and ValidatingAdmissionWebhook: other servers change or refuse a request."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from wherry.api import errors
from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.patch import json_patch
from wherry.api.types.admission import AdmissionResponse, AdmissionReview
from wherry.api.types.admissionregistration import MutatingWebhookConfiguration, ValidatingWebhookConfiguration
from wherry.api.types.meta import Status
from wherry.api.values import Json
from wherry.server.admission.dynamic import matching
from wherry.server.admission.dynamic.matching import Rule, Webhook
from wherry.server.admission.dynamic.rule_index import RuleIndex
from wherry.server.admission.dynamic.versioned_attributes import VersionedAttributes
from wherry.server.api import ApiServer
from wherry.server.chains.admission import AdmissionPlugin, Attributes
from wherry.server.egress.outbound import NotCalled

log = logging.getLogger(__name__)
_USUAL_SECONDS = 10


class _Webhooks(AdmissionPlugin):
    operations = ("CREATE", "UPDATE", "DELETE", "CONNECT")
    configuration: ClassVar[type[MutatingWebhookConfiguration | ValidatingWebhookConfiguration]]

    def __init__(self, server: ApiServer) -> None:
        self._server = server
        self._configurations = server.registry[self.configuration].collection
        self._index = RuleIndex([self._configurations], self._webhooks)

    def _webhooks(self) -> Iterator[tuple[Sequence[Rule], tuple[str, Webhook]]]:
        for configuration in self._server.registry.peek_all(self.configuration):
            for webhook in configuration.webhooks:
                yield webhook.rules, (f"{configuration.metadata.name}/{webhook.name}", webhook)

    def _matching(self, attributes: Attributes) -> Iterator[tuple[str, Any, VersionedAttributes]]:
        """Yield each matching webhook with a unique name. Matching is lazy, so it sees earlier mutations."""
        if not self._configurations or matching.is_exempt(attributes):
            return
        registry = self._server.registry
        for name, webhook in self._index.candidates(attributes):
            if wanted := matching.for_webhook(registry, attributes, webhook):
                yield name, webhook, VersionedAttributes(attributes, registry[attributes.call.request.resource], wanted)

    async def _admit(
        self, webhook: Webhook, versioned: VersionedAttributes, objects: dict[str, Json]
    ) -> AdmissionResponse | None:
        """Call a webhook, and raise if it denies. Return None if it was skipped, or its failure is ignored."""
        if webhook.match_conditions and not await self._meets_conditions(webhook, versioned, objects):
            return None
        call = versioned.attributes.call
        try:
            response = await self._call(webhook, versioned.request() | objects)
        except NotCalled as error:
            call.warnings.append(f'the webhook "{webhook.name}" was not called: {error}')
            self._server.outbound.note_skipped(webhook.name, call)
            return None
        except ApiError as error:
            failure = f'failed calling webhook "{webhook.name}": {error}'
            if webhook.failure_policy != "Ignore":
                raise errors.internal(failure) from None
            log.warning("%s. Its failure policy lets the request pass", failure)
            return None
        call.warnings += response.warnings
        call.annotations |= {f"{webhook.name}/{key}": value for key, value in response.audit_annotations.items()}
        if not response.allowed:
            raise _denial(webhook, response.status or Status())
        return response

    async def _meets_conditions(
        self, webhook: Webhook, versioned: VersionedAttributes, objects: dict[str, Json]
    ) -> bool:
        from wherry.api.cel import CelError
        from wherry.server.admission.dynamic.evaluation import Evaluation

        try:
            return await Evaluation(self._server, versioned, objects).meets(webhook.match_conditions)
        except CelError as error:
            if webhook.failure_policy == "Ignore":
                return False
            raise versioned.attributes.forbidden(
                f'a match condition of webhook "{webhook.name}" failed: {error}'
            ) from None

    async def _call(self, webhook: Webhook, request: dict[str, Json]) -> AdmissionResponse:
        version = next(name for name in webhook.admission_review_versions if name in ("v1", "v1beta1"))
        uid, api_version = self._server.ids.uid(), f"admission.k8s.io/{version}"
        review = {"kind": "AdmissionReview", "apiVersion": api_version, "request": {"uid": uid, **request}}
        seconds = webhook.timeout_seconds or _USUAL_SECONDS
        answer = await self._server.outbound.call_webhook(webhook.client_config, review, seconds)
        reply = json.from_plain(answer, AdmissionReview)
        if not (response := reply.response):
            raise errors.bad_request("its AdmissionReview has no response")
        if version == "v1beta1":
            return response
        if (reply.api_version, reply.kind, response.uid) != (api_version, "AdmissionReview", uid):
            raise errors.bad_request(f"its reply must be an AdmissionReview of {api_version}, with the request's uid")
        if response.patch and self.configuration is ValidatingWebhookConfiguration:
            raise errors.bad_request("a validating webhook may not return a patch")
        if response.patch_type != ("JSONPatch" if response.patch else None):
            raise errors.bad_request("response.patch and response.patchType: JSONPatch go together")
        return response


def _denial(webhook: Webhook, status: Status) -> ApiError:
    why = status.message or status.reason
    message = f'admission webhook "{webhook.name}" denied the request{f": {why}" if why else " without explanation"}'
    return ApiError(status.code if 400 <= status.code < 600 else 400, message, status.reason, status.details)


class MutatingAdmissionWebhook(_Webhooks):
    name = "MutatingAdmissionWebhook"
    configuration = MutatingWebhookConfiguration

    async def mutate(self, attributes: Attributes) -> None:
        for name, webhook, versioned in self._matching(attributes):
            has_news = attributes.left_by.get(name, attributes.object) != attributes.object
            if attributes.is_second_pass and not has_news:
                continue
            objects = await versioned.objects()
            response = await self._admit(webhook, versioned, objects)
            if response and response.patch:
                try:
                    mutated = await _patched(versioned, objects["object"], json.parse(response.patch))
                except ApiError as error:
                    raise errors.internal(f'the patch of webhook "{webhook.name}" does not fit: {error}') from None
                attributes.needs_second_pass |= mutated != attributes.object
                attributes.object = mutated
            if response and webhook.reinvocation_policy == "IfNeeded":
                attributes.left_by[name] = attributes.object


async def _patched(versioned: VersionedAttributes, shown: Json, patch: Json) -> Any:
    attributes = versioned.attributes
    if patch == []:
        return attributes.object
    if attributes.operation in ("DELETE", "CONNECT"):
        raise errors.bad_request(f"a {attributes.operation} has no object that can be changed")
    return await versioned.adopted(json_patch.apply(shown, patch), lambda _: None)


class ValidatingAdmissionWebhook(_Webhooks):
    name = "ValidatingAdmissionWebhook"
    configuration = ValidatingWebhookConfiguration

    async def validate(self, attributes: Attributes) -> None:
        async def consult(webhook: Webhook, versioned: VersionedAttributes) -> None:
            await self._admit(webhook, versioned, await versioned.objects())

        if found := list(self._matching(attributes)):
            await self._server.tasks.gather(consult(webhook, versioned) for _, webhook, versioned in found)
