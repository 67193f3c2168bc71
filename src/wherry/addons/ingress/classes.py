"""The IngressClass `wherry`, and which Ingresses are of it."""

from collections.abc import Iterable

from wherry.api.types.meta import ObjectMeta
from wherry.api.types.networking import Ingress, IngressClass, IngressClassSpec
from wherry.client.base import Client, ignoring
from wherry.kinds.addresses import INGRESS_CONTROLLER, INGRESS_SOURCE

NAME = "ingress"  # Of the add-on.
CLASS = "wherry"
_DEFAULT = "ingressclass.kubernetes.io/is-default-class"


def _is_default(ingress_class: IngressClass) -> bool:
    return ingress_class.metadata.annotations.get(_DEFAULT) == "true"


async def install(client: Client, source: str = "") -> None:
    """Create the IngressClass.

    A class of that name that is already there stays as its user has made it, but for the note of `source`.
    """
    has_default = any(map(_is_default, (await client.list(IngressClass)).items))
    noted = {INGRESS_SOURCE: source} if source else {}
    metadata = ObjectMeta(name=CLASS, annotations=noted if has_default else {_DEFAULT: "true", **noted})
    with ignoring("AlreadyExists"):
        await client.create(IngressClass(metadata=metadata, spec=IngressClassSpec(controller=INGRESS_CONTROLLER)))
    present = await client.find(IngressClass, CLASS)
    if present and present.spec.controller == INGRESS_CONTROLLER:
        annotations = {**present.metadata.annotations, **noted}
        await client.patch_from(present, present.with_metadata(annotations=annotations), if_unchanged=False)


async def uninstall(client: Client) -> None:
    """Delete the IngressClass, if it is ours. Its Ingresses stay."""
    if (present := await client.find(IngressClass, CLASS)) and present.spec.controller == INGRESS_CONTROLLER:
        await client.delete(present)


def is_ours(ingress: Ingress, classes: Iterable[IngressClass]) -> bool:
    """Tell whether an Ingress is of our class.

    One that names no class is ours only while no other controller has a default.
    """
    name = ingress.spec.ingress_class_name or ingress.metadata.annotations.get("kubernetes.io/ingress.class")
    candidates = (each for each in classes if each.metadata.name == name) if name else filter(_is_default, classes)
    return {each.spec.controller for each in candidates} == {INGRESS_CONTROLLER}
