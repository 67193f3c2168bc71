"""Queries the resource, custom and external metrics APIs. Every amount is in thousandths."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import NamedTuple, cast

from wherry.api import conditions, durations, selectors
from wherry.api.errors import ApiError
from wherry.api.quantity import Quantity
from wherry.api.requests import Query, Request
from wherry.api.types.apiregistration import APIService
from wherry.api.types.autoscaling import MetricIdentifier
from wherry.api.types.objects import CustomObject, Object, Resource
from wherry.api.values import Json, Time
from wherry.client.base import Client
from wherry.client.informer import Informer

RESOURCE, CUSTOM, EXTERNAL = "metrics.k8s.io", "custom.metrics.k8s.io", "external.metrics.k8s.io"
GROUPS = {"Resource": RESOURCE, "ContainerResource": RESOURCE, "Pods": CUSTOM, "Object": CUSTOM, "External": EXTERNAL}
_VERSIONS = {RESOURCE: ("v1beta1",), CUSTOM: ("v1beta2", "v1beta1"), EXTERNAL: ("v1beta1",)}


class MetricUnavailable(Exception):
    """A metric cannot be read. The message says why."""


class PodMetric(NamedTuple):
    amount: int
    since: datetime | None = None  # The start of the time that it covers.


def _amount(value: Json) -> int:
    quantity = Quantity.parse(str(value))
    if not math.isfinite(float(quantity)):
        raise ValueError(f"{value} is too large")
    return quantity.milli


@contextmanager
def _translate_errors(group: str) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        raise MetricUnavailable(f"{group} answered: {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise MetricUnavailable(f"the answer of {group} cannot be read: {error!r}") from None


class MetricsClient:
    def __init__(self, client: Client, services: Informer[APIService]) -> None:
        self._client, self._services = client, services

    def version(self, group: str) -> str | None:
        """Return the preferred version of a metrics API, among those that are available."""
        services = filter(None, (self._services.get(f"{version}.{group}") for version in _VERSIONS[group]))
        return next((s.spec.version for s in services if conditions.is_true(s.status.conditions, "Available")), None)

    def _resource(self, group: str, plural: str) -> Resource[CustomObject]:
        if not (version := self.version(group)):
            raise MetricUnavailable(f"no APIService for {group} is available: install a server of such metrics")
        return Resource(group, version, plural, "", True, CustomObject)

    async def usage(self, namespace: str, labels: str, resource: str, container: str | None) -> dict[str, PodMetric]:
        """Return each pod's usage, of one container or of all. A pod whose metrics are incomplete is left out."""
        samples = {}
        with _translate_errors(RESOURCE):
            for pod in (await self._client.list(self._resource(RESOURCE, "pods"), namespace, labels=labels)).items:
                parts = [each["usage"] for each in pod.body["containers"] or () if container in (None, each["name"])]
                if parts and all(resource in part for part in parts):
                    window = abs(durations.nanoseconds(pod.body.get("window") or "0")) // durations.SECOND
                    since = Time.parse(pod.body["timestamp"]) - timedelta(seconds=window)
                    samples[pod.metadata.name] = PodMetric(sum(_amount(part[resource]) for part in parts), since)
        return samples

    async def of_pods(self, namespace: str, labels: str, metric: MetricIdentifier) -> dict[str, PodMetric]:
        with _translate_errors(CUSTOM):
            items = await self._custom(namespace, ("pods", "*", metric.name), metric, labels)
            return {item["describedObject"]["name"]: PodMetric(_amount(item["value"])) for item in items}

    async def of_object(self, namespace: str, of: Resource[Object], name: str, metric: MetricIdentifier) -> int:
        """Return a custom metric of one object. The only Namespace that an autoscaler may ask about is its own."""
        path = ("metrics", metric.name, "") if of.name == "namespaces" else (of.name, name, metric.name)
        with _translate_errors(CUSTOM):
            (item,) = await self._custom(namespace, path, metric)
            return _amount(item["value"])

    async def _custom(
        self, namespace: str, path: tuple[str, str, str], metric: MetricIdentifier, labels: str = ""
    ) -> Json:
        query = Query(labels, metric_labels=selectors.spell(metric.selector))
        request = Request("get", self._resource(CUSTOM, path[0]), namespace, path[1], path[2], query=query)
        return cast(CustomObject, await self._client.send(request)).body["items"] or ()

    async def external(self, namespace: str, metric: MetricIdentifier) -> int:
        """Return the sum of all the series of an external metric that match its selector."""
        with _translate_errors(EXTERNAL):
            of = self._resource(EXTERNAL, metric.name)
            labels = selectors.spell(metric.selector)
            if series := (await self._client.list(of, namespace, labels=labels)).items:
                return sum(_amount(each.body["value"]) for each in series)
        raise MetricUnavailable(f"{EXTERNAL} has no series of {metric.name} that matches")
