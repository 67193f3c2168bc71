"""Distributes endpoints among EndpointSlices, changing as few slices as it can."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wherry.api.types.discovery import Endpoint, EndpointPort, EndpointSlice
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import Key, Object
from wherry.client.base import Client

SERVICE_NAME = "kubernetes.io/service-name"
MANAGED_BY = "endpointslice.kubernetes.io/managed-by"
SLICE_SIZE = 100


class SliceKey(NamedTuple):
    """The address type and ports that the endpoints of one slice have in common."""

    address_type: str
    ports: tuple[EndpointPort, ...]


def service_of(each: EndpointSlice) -> list[Key]:
    name = each.metadata.labels.get(SERVICE_NAME)
    return [(each.metadata.namespace, name)] if name else []


def _identity(endpoint: Endpoint) -> object:
    return endpoint.addresses, endpoint.target_ref


def distribute(
    wanted: Mapping[SliceKey, Sequence[Endpoint]], present: Sequence[EndpointSlice]
) -> list[tuple[EndpointSlice | None, SliceKey | None, tuple[Endpoint, ...]]]:
    """Return each slice (None for a new one), its key (None if it is to be deleted), and its endpoints."""
    unplaced = {form: {_identity(each): each for each in endpoints} for form, endpoints in wanted.items()}
    filled: list[tuple[EndpointSlice | None, SliceKey, list[Endpoint]]] = []
    spare = []
    for each in present:
        form = SliceKey(each.address_type, tuple(each.ports))
        staying = [e for old in each.endpoints if (e := unplaced.get(form, {}).pop(_identity(old), None))]
        if staying:
            filled.append((each, form, staying))
        else:
            spare.append(each)
    for form, remaining in unplaced.items():
        queue = list(remaining.values())
        lists = [endpoints for _, other, endpoints in filled if other == form]
        for endpoints in lists:
            room = max(SLICE_SIZE - len(endpoints), 0)
            endpoints += queue[:room]
            del queue[:room]
        for start in range(0, len(queue) or not lists, SLICE_SIZE):  # A form with no endpoints keeps an empty slice.
            reused = next((each for each in spare if each.address_type == form.address_type), None)
            spare = [each for each in spare if each is not reused]
            filled.append((reused, form, queue[start : start + SLICE_SIZE]))
    return [
        *((each, form, tuple(endpoints)) for each, form, endpoints in filled),
        *((each, None, ()) for each in spare),
    ]


async def write(
    client: Client,
    owner: Object,
    labels: Mapping[str, str],
    wanted: Mapping[SliceKey, Sequence[Endpoint]],
    present: Sequence[EndpointSlice],
    annotations: Mapping[str, str] | None = None,
) -> list[EndpointSlice]:
    """Bring slices in line with what is wanted, and return those that are left. Without `annotations`, theirs stay."""
    written = []
    meta = owner.metadata
    reference = owner.as_controller()
    labels = {**labels, SERVICE_NAME: meta.name}
    blank = EndpointSlice(metadata=ObjectMeta(generate_name=f"{meta.name}-", namespace=meta.namespace))
    for old, form, endpoints in distribute(wanted, [each for each in present if not each.is_terminating]):
        if form is None:
            assert old
            await client.delete(old)
            continue
        new = (old or blank).replace(address_type=form.address_type, ports=form.ports, endpoints=endpoints)
        new = new.with_metadata(labels=labels, owner_references=(reference,))
        if annotations is not None:
            new = new.with_metadata(annotations=annotations)
        written.append(await (client.patch_from(old, new) if old else client.create(new)))
    return written
