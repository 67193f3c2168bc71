"""Counts and times a component's requests, under the names that client-go gives them."""

from collections.abc import Awaitable
from typing import TypeVar

from wherry.api.errors import ApiError
from wherry.api.requests import Request
from wherry.metrics import Metrics, counter, histogram

R = TypeVar("R")
METHODS = {"create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE", "deletecollection": "DELETE"}
_REQUESTS = counter("rest_client_requests_total", "Requests to the API, but for watches.", "code", "method")
_DURATION = histogram("rest_client_request_duration_seconds", "Time until the API has answered.", "verb")


async def measured(metrics: Metrics, request: Request, sending: Awaitable[R]) -> R:
    method = METHODS.get(request.verb, "GET")
    with metrics.timing(_DURATION, method):
        try:
            reply = await sending
        except ApiError as error:
            metrics.add(_REQUESTS, str(error.code), method)
            raise
    metrics.add(_REQUESTS, "201" if request.verb == "create" else "200", method)
    return reply
