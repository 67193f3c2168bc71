"""Explains why a claim has no volume, or why a volume cannot be used."""

from collections.abc import Iterator, Sequence

from wherry.api import selectors
from wherry.api.pods import claim_names, has_finished, is_ready
from wherry.api.types.core import PersistentVolume, PersistentVolumeClaim, Pod
from wherry.api.types.storage import StorageClass
from wherry.explain.causes import pods
from wherry.explain.explanation import Explanation, healthy, trouble
from wherry.explain.inquiry import Inquiry, quoted
from wherry.explain.text import joined
from wherry.placement import volumes

_MOST_VOLUMES = 10


async def users(inquiry: Inquiry, claim: PersistentVolumeClaim) -> list[Pod]:
    in_namespace = await inquiry.list(Pod, claim.metadata.namespace) or ()
    return [pod for pod in in_namespace if claim.metadata.name in claim_names(pod)]


async def claim(inquiry: Inquiry, claim: PersistentVolumeClaim) -> Explanation:
    named = claim.spec.volume_name
    class_name = volumes.class_of(claim)
    if claim.status.phase == "Bound":
        if missing_folder := await _missing_folder(inquiry, claim):
            state = f"is bound to the volume {named}, whose data is missing"
            return trouble(claim, "FailedMount", state, "Bring the folder back", missing_folder)
        return healthy(claim, f"it is bound to the volume {named}")
    if claim.status.phase == "Lost":
        return trouble(claim, "Lost", f"has lost its volume {named}", "Restore the volume, or make the claim anew")
    events = quoted(await inquiry.warnings(claim))
    if named:
        wanted = await inquiry.find(PersistentVolume, named)
        details = _misfits(claim, [wanted]) if wanted else events
        missing = await inquiry.absence(PersistentVolume, named)
        state = f"is Pending: it cannot have the volume {named}"
        return trouble(claim, "Unbound", state, "Name a free volume that suits it, or none", details, [missing])
    if missing := await inquiry.absence(
        StorageClass, class_name, remedy="Create it, or make the claim anew with another"
    ):
        return trouble(claim, "Unbound", f"is Pending: it asks for the storage class {class_name}", causes=[missing])
    storage_class = await inquiry.find(StorageClass, class_name)
    if class_name and not storage_class:
        return trouble(claim, "Unbound", f"is Pending, in the class {class_name}", "Mend what its events name", events)
    if not storage_class or storage_class.provisioner == volumes.NO_PROVISIONER:
        offered = await inquiry.list(PersistentVolume) or ()
        if all(_misfit(claim, volume) for volume in offered):
            source = f"its class {class_name} makes none" if class_name else "it has no storage class to make one"
            remedy = "Create a PersistentVolume that suits it, or use a StorageClass with a provisioner"
            state = f"is Pending: no free volume suits it, and {source}"
            return trouble(claim, "NoVolume", state, remedy, _misfits(claim, offered))
    if volumes.waits_for_pod(storage_class) and volumes.SELECTED_NODE not in claim.metadata.annotations:
        waiting = [pod for pod in await users(inquiry, claim) if not has_finished(pod)]
        if causes := await inquiry.faults(waiting, pods.group_key):
            return trouble(claim, "WaitForFirstConsumer", "is Pending until its pod has a node", causes=causes)
        return healthy(claim, "it stays Pending until a pod that uses it is scheduled (WaitForFirstConsumer)")
    provisioner = storage_class.provisioner if storage_class else "of its class"
    state = f"is Pending: the provisioner {provisioner} has not made its volume"
    return trouble(claim, "NotProvisioned", state, "Check that this provisioner is installed and runs", events)


async def _missing_folder(inquiry: Inquiry, claim: PersistentVolumeClaim) -> list[str]:
    """Quote what a node has said to a pod that waits for the volume. Only the node can see the folder."""
    for pod in await users(inquiry, claim):
        if is_ready(pod) or has_finished(pod):
            continue
        sign = f"the volume {claim.spec.volume_name}, is missing"
        if events := [each for each in await inquiry.warnings(pod, "FailedMount") if sign in each.message]:
            return list(quoted(events))
    return []


def _misfits(claim: PersistentVolumeClaim, offered: Sequence[PersistentVolume]) -> Iterator[str]:
    nearest = sorted(offered, key=lambda volume: bool(volume.spec.claim_ref))[:_MOST_VOLUMES]
    return (f"Volume {volume.metadata.name}: {text}." for volume in nearest if (text := _misfit(claim, volume)))


def _misfit(claim: PersistentVolumeClaim, volume: PersistentVolume) -> str:
    wanted = claim.spec
    held = volume.spec
    holder = volume.spec.claim_ref
    if holder and not volumes.is_promised_to(volume, claim):
        return f"it is {volume.status.phase}, for the claim {holder.namespace}/{holder.name}"
    size = volumes.capacity(volume)
    asked = volumes.requested(claim)
    lacking = sorted(set(wanted.access_modes) - set(held.access_modes))
    is_selected = not wanted.selector or selectors.of(wanted.selector).matches(volume.metadata.labels)
    checks = (
        (volumes.class_of(volume) != volumes.class_of(claim), f'its storage class is "{volumes.class_of(volume)}"'),
        (size < asked, f"it is too small: {size}, not {asked}"),
        (bool(lacking), f"it lacks the access mode {', '.join(lacking)}"),
        (held.volume_mode != wanted.volume_mode, f"its volumeMode is {held.volume_mode}"),
        (not is_selected, "the claim's selector does not match its labels"),
    )
    return "; ".join(text for fails, text in checks if fails)


async def volume(inquiry: Inquiry, volume: PersistentVolume) -> Explanation:
    phase, holder = volume.status.phase, volume.spec.claim_ref
    if phase == "Released":
        remedy = "Delete it, or remove spec.claimRef to offer it again with its data"
        return trouble(volume, phase, "is Released: its claim is gone, and no other may have its data", remedy)
    if phase == "Failed":
        state = joined("could not be reclaimed", volume.status.message)
        return trouble(
            volume, phase, state, "Remove its data yourself, and delete it", quoted(await inquiry.warnings(volume))
        )
    return healthy(volume, f"it is {phase}" + (f", for the claim {holder.namespace}/{holder.name}" if holder else ""))
