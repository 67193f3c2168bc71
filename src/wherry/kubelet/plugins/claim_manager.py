"""Has drivers prepare and unprepare the devices of pods' resource claims, as upstream's DRA manager does."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

import msgspec

from wherry.api.codecs.protobuf_fields import Fields, Value, pack
from wherry.api.pods import device_claim_names
from wherry.api.types.core import Pod, ResourceStatus
from wherry.api.types.resource import ResourceClaim
from wherry.client.context import Context
from wherry.files import write_private
from wherry.frozen import Frozen
from wherry.kubelet.container.runtime import RuntimeFailure, RuntimeHelper
from wherry.kubelet.container.state import AnyContainer
from wherry.kubelet.plugins.calls import DriverError, warning_if_slow
from wherry.kubelet.plugins.dra_drivers import DraDrivers
from wherry.tasks import Tasks

FAILED_PREPARE = "FailedPrepareDynamicResources"
FAILED_UNPREPARE = "FailedUnprepareDynamicResources"


class Device(Frozen):
    """A device as its driver has prepared it."""

    driver: str
    pool: str
    name: str
    requests: tuple[str, ...]  # With none, it is for every request.
    cdi_names: tuple[str, ...]
    share_id: str


class ClaimUse(Frozen):
    """What one container has of one claim."""

    title: str  # As in a container's status. Empty for an extended resource.
    claim: str
    devices: tuple[Device, ...]


class _Claim(msgspec.Struct):
    namespace: str
    name: str
    uid: str
    allocation: list[str]  # Which devices it had when it was prepared.
    pods: list[str] = []
    devices: dict[str, list[Device]] = {}  # By each driver that has been asked, and so must be asked to unprepare.

    def as_request(self) -> dict[int, Value]:
        return {1: pack({1: self.namespace, 2: self.uid, 3: self.name})}


class ClaimManager:
    """Prepares a claim for the first of its pods, and unprepares it after the last. It keeps on disk which they are."""

    def __init__(self, context: Context, tasks: Tasks, kubelet: RuntimeHelper, node_name: str, file: Path) -> None:
        self.drivers = DraDrivers(context, tasks, node_name, self._health_changed)
        self._client = context.client
        self._clock = tasks.clock
        self._kubelet = kubelet
        self._file = file
        self._claims: dict[str, _Claim] = {}  # By UID, as are the next two.
        self._prepared: set[str] = set()  # Since this kubelet started, as a reboot undoes a driver's work.
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        with suppress(FileNotFoundError):
            self._claims = msgspec.json.decode(file.read_bytes(), type=dict[str, _Claim])

    def _save(self) -> None:
        write_private(self._file, msgspec.json.encode(self._claims))

    def _health_changed(self) -> None:
        for claim in self._claims.values():
            for uid in claim.pods:
                self._kubelet.pod_changed(uid)

    def held_by(self, uid: str) -> list[_Claim]:
        return [claim for claim in self._claims.values() if uid in claim.pods]

    async def prepare(self, pod: Pod) -> None:
        """Prepare all of a pod's claims. It is safe to repeat, and raises RuntimeFailure, DriverError or ApiError."""
        for name in device_claim_names(pod):
            if not name:
                raise RuntimeFailure("one of its ResourceClaims has not been made from its template yet")
            claim = await self._client.get(ResourceClaim, name, pod.metadata.namespace)
            if all(consumer.uid != pod.metadata.uid for consumer in claim.status.reserved_for):
                raise RuntimeFailure(f"the ResourceClaim {name} is not reserved for this pod")
            async with self._locks.setdefault(claim.metadata.uid, asyncio.Lock()):
                await self._prepare(pod, claim)

    async def _prepare(self, pod: Pod, stored: ResourceClaim) -> None:
        meta = stored.metadata
        results = stored.status.allocation.devices.results if stored.status.allocation else ()
        allocation = [f"{each.driver}/{each.pool}/{each.device}" for each in results]
        claim = self._claims.setdefault(meta.uid, _Claim(meta.namespace, meta.name, meta.uid, allocation))
        if claim.allocation != allocation:
            raise RuntimeFailure(f"the ResourceClaim {meta.name} is still prepared with the devices of an earlier pod")
        if pod.metadata.uid not in claim.pods:
            claim.pods.append(pod.metadata.uid)
            self._save()
        if claim.uid in self._prepared:
            return
        for driver in dict.fromkeys(each.driver for each in results):
            endpoint = self.drivers.endpoint(driver)
            claim.devices.setdefault(driver, [])
            self._save()
            with warning_if_slow(self._kubelet, self._clock, pod, FAILED_PREPARE, endpoint.title):
                read = partial(_prepared_devices, driver, claim)
                claim.devices[driver] = await endpoint.ask("NodePrepareResources", claim.as_request(), read)
        self._save()
        self._prepared.add(claim.uid)

    async def unprepare(self, pod: Pod) -> None:
        """Let go of a pod's claims. It is safe to repeat, and raises DriverError."""
        for claim in self.held_by(pod.metadata.uid):
            async with self._locks.setdefault(claim.uid, asyncio.Lock()):
                if claim.pods == [pod.metadata.uid]:
                    await self._unprepare(pod, claim)
                    del self._claims[claim.uid]
                claim.pods.remove(pod.metadata.uid)
                self._save()

    async def _unprepare(self, pod: Pod, claim: _Claim) -> None:
        self._prepared.discard(claim.uid)
        for driver in list(claim.devices):
            endpoint = self.drivers.endpoint(driver)
            with warning_if_slow(self._kubelet, self._clock, pod, FAILED_UNPREPARE, endpoint.title):
                read = partial(_result, driver, claim, error_field=1)
                await endpoint.ask("NodeUnprepareResources", claim.as_request(), read)
            del claim.devices[driver]

    def uses_of(self, pod: Pod, container: AnyContainer) -> Iterator[ClaimUse]:
        """Yield what a container has of each claim that is prepared."""
        held = {claim.name: claim for claim in self.held_by(pod.metadata.uid)}
        for title, name, request in _wishes(pod, container):
            if claim := held.get(name):
                devices = (device for of_driver in claim.devices.values() for device in of_driver)
                wanted = (each for each in devices if not (request and each.requests) or request in each.requests)
                yield ClaimUse(title, name, tuple(wanted))

    def cdi_names(self, pod: Pod, container: AnyContainer) -> list[str]:
        devices = (device for use in self.uses_of(pod, container) for device in use.devices)
        return list(dict.fromkeys(name for device in devices for name in device.cdi_names))

    def health_of(self, pod: Pod, container: AnyContainer) -> Iterator[ResourceStatus]:
        for use in self.uses_of(pod, container):
            health = {_id_of(each): self.drivers.health_of(each.driver, each.pool, each.name) for each in use.devices}
            if use.title and health:
                resources = tuple(each.replace(resource_id=key) for key, each in health.items())
                yield ResourceStatus(name=use.title, resources=resources)


def _id_of(device: Device) -> str:
    return device.cdi_names[0] if device.cdi_names else f"{device.driver}/{device.pool}/{device.name}"


def _wishes(pod: Pod, container: AnyContainer) -> Iterator[tuple[str, str, str]]:
    """Yield the title, the ResourceClaim and the request, if only one is meant, of each of a container's claims."""
    names = {claim.name: claim.resource_claim_name for claim in pod.spec.resource_claims}
    names |= {status.name: status.resource_claim_name for status in pod.status.resource_claim_statuses}
    for wish in container.resources.claims:
        title = f"claim:{wish.name}/{wish.request}" if wish.request else f"claim:{wish.name}"
        yield title, names.get(wish.name) or "", wish.request
    if extended := pod.status.extended_resource_claim_status:
        for mapping in extended.request_mappings:
            if mapping.container_name == container.name:
                yield "", extended.resource_claim_name, mapping.request_name


def _result(driver: str, claim: _Claim, reply: Fields, *, error_field: int) -> Fields:
    result = next((entry.message(2) for entry in reply.messages(1) if entry.text(1) == claim.uid), None)
    if not result:
        raise ValueError(f"it leaves out the ResourceClaim {claim.name}")
    if error := result.text(error_field):
        raise DriverError(f"the DRA driver {driver} failed on the ResourceClaim {claim.name}: {error}")
    return result


def _prepared_devices(driver: str, claim: _Claim, reply: Fields) -> list[Device]:
    return [
        Device(
            driver=driver,
            pool=each.text(2),
            name=each.text(3),
            # A container names a request, and never one of its subrequests.
            requests=tuple(request.partition("/")[0] for request in each.texts(1)),
            cdi_names=tuple(each.texts(4)),
            share_id=each.text(5),
        )
        for each in _result(driver, claim, reply, error_field=2).messages(1)
    ]
