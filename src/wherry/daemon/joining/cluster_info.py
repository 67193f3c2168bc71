"""What a cluster holds for machines that may join it: tokens, rights, and what such a node must know."""

from collections.abc import Iterator
from contextlib import aclosing
from datetime import datetime

import msgspec

from wherry.api.types.core import ConfigMap, Secret
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import Object
from wherry.api.types.rbac import ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject
from wherry.api.values import Time
from wherry.client.base import Client, ignoring
from wherry.config.settings import Settings
from wherry.pki.bootstrap import CLUSTER_INFO, SECRET_PREFIX, SECRET_TYPE, SIGNATURE_PREFIX, BootstrapToken
from wherry.pki.requests import NODES

SYSTEM, PUBLIC = "kube-system", "kube-public"
SHARED_SETTINGS = "wherry-settings"
_JOINERS = "system:bootstrappers:wherry"
_RBAC = "rbac.authorization.k8s.io"
_REQUESTS = "system:certificates.k8s.io:certificatesigningrequests"


def _subjects(kind: str, *names: str) -> tuple[Subject, ...]:
    return tuple(Subject(kind=kind, api_group=_RBAC, name=name) for name in names)


def right_to_read(obj: Object, plural: str, kind: str, *readers: str) -> Iterator[Object]:
    """Yield the Role and RoleBinding that let `readers`, which are all users or all groups, read one object."""
    metadata = obj.metadata.replace(name=f"wherry:read:{obj.metadata.name}")
    rule = PolicyRule(
        verbs=("get", "list", "watch"), api_groups=("",), resources=(plural,), resource_names=(obj.metadata.name,)
    )
    yield Role(metadata=metadata, rules=(rule,))
    reference = RoleRef(api_group=_RBAC, kind="Role", name=metadata.name)
    yield RoleBinding(metadata=metadata, role_ref=reference, subjects=_subjects(kind, *readers))


def _rights() -> Iterator[Object]:
    own_port = PolicyRule(
        verbs=("create",), api_groups=("certificates.k8s.io",), resources=("certificatesigningrequests/selfnodeserver",)
    )
    yield ClusterRole(metadata=ObjectMeta(name="wherry:selfnodeserver"), rules=(own_port,))
    for role, group in (
        ("system:node-bootstrapper", _JOINERS),
        (f"{_REQUESTS}:nodeclient", _JOINERS),
        (f"{_REQUESTS}:selfnodeclient", NODES),
        ("wherry:selfnodeserver", NODES),
        ("wherry:network", NODES),
    ):
        yield ClusterRoleBinding(
            metadata=ObjectMeta(name=f"wherry:join:{role.rpartition(':')[2]}"),
            role_ref=RoleRef(api_group=_RBAC, kind="ClusterRole", name=role),
            subjects=_subjects("Group", group),
        )


def _shared(settings: Settings) -> ConfigMap:
    plain = {
        "network": settings.network,
        "disable": settings.disable,
        "bare": settings.bare,
        "server": {"service-cidr": settings.server.service_cidr},
    }
    metadata = ObjectMeta(name=SHARED_SETTINGS, namespace=SYSTEM)
    data = {
        "settings": msgspec.json.encode(plain).decode(),
        # These stand apart, since a node with an older wherry refuses settings that it does not know.
        "kubernetes-version": settings.level().version,
        "feature-gates": msgspec.json.encode(settings.feature_gates).decode(),
        "cloud": msgspec.json.encode(settings.cloud if settings.has_external_cloud() else None).decode(),
    }
    return ConfigMap(metadata=metadata, data=data)


async def _put(client: Client, wanted: ConfigMap) -> None:
    if present := await client.find(ConfigMap, wanted.metadata.name, wanted.metadata.namespace):
        await client.patch_from(present, present.replace(data={**present.data, **wanted.data}), if_unchanged=False)
    else:
        await client.create(wanted)


async def open_for_joining(client: Client, settings: Settings, public_kubeconfig: bytes) -> None:
    """Create the rights and ConfigMaps that a joining machine needs. Until the first token, a cluster has none."""
    info = ConfigMap(
        metadata=ObjectMeta(name=CLUSTER_INFO, namespace=PUBLIC), data={"kubeconfig": public_kubeconfig.decode()}
    )
    everyone = right_to_read(info, "configmaps", "Group", "system:unauthenticated", "system:authenticated")
    for obj in (*_rights(), *everyone, *right_to_read(_shared(settings), "configmaps", "Group", NODES)):
        with ignoring("AlreadyExists"):
            await client.create(obj)
    await _put(client, _shared(settings))
    await _put(client, info)


async def refresh(client: Client, settings: Settings) -> None:
    if await client.find(ConfigMap, SHARED_SETTINGS, SYSTEM):
        await _put(client, _shared(settings))


def secret_of(token: BootstrapToken, expiry: datetime | None, description: str) -> Secret:
    said = {
        "token-id": token.id,
        "token-secret": token.secret,
        "usage-bootstrap-authentication": "true",
        "usage-bootstrap-signing": "true",
        "auth-extra-groups": _JOINERS,
        "expiration": str(Time.of(expiry)) if expiry else "",
        "description": description,
    }
    data = {key: value.encode(errors="replace") for key, value in said.items() if value}
    return Secret(metadata=ObjectMeta(name=SECRET_PREFIX + token.id, namespace=SYSTEM), type=SECRET_TYPE, data=data)


async def signed_by(client: Client, token: BootstrapToken) -> None:
    """Return once a machine can join with the token."""
    while True:
        async with aclosing(
            client.watch(ConfigMap, PUBLIC, since="", fields=f"metadata.name={CLUSTER_INFO}")
        ) as changes:
            async for change in changes:
                data = change.object.data
                if data.get(SIGNATURE_PREFIX + token.id) == token.signature(data.get("kubeconfig", "")):
                    return
