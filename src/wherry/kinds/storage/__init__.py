"""The storage.k8s.io group: kinds of volumes, and the drivers that provide them."""

from typing import Any

from wherry.kinds.kind import Kind
from wherry.kinds.storage import attachment, attributesclass, capacity, csidriver, csinode, storageclass

KINDS: tuple[Kind[Any], ...] = (
    csidriver.KIND,
    csinode.KIND,
    capacity.KIND,
    storageclass.KIND,
    attachment.KIND,
    attributesclass.KIND,
)
