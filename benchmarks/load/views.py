"""What is read from answers. A field without a default must be present."""

from __future__ import annotations

import msgspec


class View(msgspec.Struct, rename="camel"):
    pass


class Manager(View):
    manager: str
    operation: str
    fields_v1: msgspec.Raw


class Metadata(View):
    name: str
    uid: str
    resource_version: str
    creation_timestamp: str
    generation: int = 0
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    managed_fields: list[Manager] = []

    @property
    def revision(self) -> int:
        return int(self.resource_version)


class Container(View):
    name: str
    image: str
    termination_message_path: str  # Never sent: the server must default it.
    env: list[msgspec.Raw] = []


class PodSpec(View):
    containers: list[Container]
    dns_policy: str  # Never sent.
    node_name: str = ""


class PodStatus(View):
    phase: str
    qos_class: str


class Pod(View):
    metadata: Metadata
    spec: PodSpec
    status: PodStatus


class PodEvent(View):
    type: str
    object: Pod


class ListMetadata(View):
    resource_version: str


class PodList(View):
    metadata: ListMetadata
    items: list[Pod]


class Object(View):
    metadata: Metadata


class ObjectList(View):
    items: list[Object]
