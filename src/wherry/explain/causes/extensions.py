"""Explains why an aggregated API or an admission webhook does not answer."""

from wherry.api import conditions
from wherry.api.types.apiregistration import APIService
from wherry.api.types.core import Service
from wherry.explain.causes import refusals
from wherry.explain.explanation import Explanation, healthy, trouble
from wherry.explain.inquiry import Inquiry
from wherry.explain.text import joined


async def api_service(inquiry: Inquiry, api: APIService) -> Explanation:
    available = conditions.find(api.status.conditions, "Available")
    backend = api.spec.service
    if not backend or (available and available.status == "True"):
        return healthy(api, "it is available")
    advice = "Install the server behind it, or delete the APIService"
    cause = await inquiry.follow(Service, backend.name, backend.namespace, advice)
    reason, message = (available.reason, available.message) if available else ("Unchecked", "")
    remedy = "Check its server's log, port and certificate, or delete the APIService"
    return trouble(api, reason, joined(f"is unavailable ({reason})", message), remedy, causes=[cause])


async def webhooks(inquiry: Inquiry, configuration: refusals.Configuration) -> Explanation:
    if any(causes := await refusals.backends(inquiry, configuration)):
        return trouble(configuration, "WebhookUnreachable", "has a webhook that cannot be called", causes=causes)
    return healthy(configuration, "no Service behind it lacks endpoints")
