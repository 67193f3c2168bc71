"""Finds the ConfigMaps, Secrets and keys that a pod needs and lacks."""

from collections.abc import Iterator
from typing import NamedTuple

from wherry.api.types.core import ConfigMap, Pod, Secret
from wherry.explain.explanation import Explanation, trouble
from wherry.explain.inquiry import Inquiry
from wherry.explain.text import listed, suggestion

_SHORTEST_SECRET = 4  # A shorter value turns up in a log by chance.


class _Need(NamedTuple):
    of: type[ConfigMap | Secret]
    name: str
    keys: tuple[str, ...]
    purpose: str
    is_optional: bool | None
    takes_binary: bool = True


def _needs(pod: Pod) -> Iterator[_Need]:
    for container in (*pod.spec.init_containers, *pod.spec.containers):
        for source in container.env_from:
            for of, whole in ((ConfigMap, source.config_map_ref), (Secret, source.secret_ref)):
                if whole:
                    yield _Need(of, whole.name, (), f"envFrom of container {container.name}", whole.optional)
        for variable, origin in ((each, each.value_from) for each in container.env if each.value_from):
            for of, part in ((ConfigMap, origin.config_map_key_ref), (Secret, origin.secret_key_ref)):
                if part:
                    purpose = f"variable {variable.name} of container {container.name}"
                    yield _Need(of, part.name, (part.key,), purpose, part.optional, takes_binary=False)
    for volume in pod.spec.volumes:
        purpose = f"volume {volume.name}"
        sources = volume.projected.sources if volume.projected else ()
        for files in filter(None, (volume.config_map, *(source.config_map for source in sources))):
            if files.name != "kube-root-ca.crt":  # The cluster's own to provide.
                yield _Need(ConfigMap, files.name, tuple(item.key for item in files.items), purpose, files.optional)
        for secret in filter(None, (source.secret for source in sources)):
            yield _Need(Secret, secret.name, tuple(item.key for item in secret.items), purpose, secret.optional)
        if own := volume.secret:
            yield _Need(Secret, own.secret_name, tuple(item.key for item in own.items), purpose, own.optional)


async def unmet(inquiry: Inquiry, pod: Pod) -> list[Explanation]:
    found = [await _lack(inquiry, need, pod.metadata.namespace) for need in _needs(pod) if not need.is_optional]
    return [*filter(None, found)]


async def _lack(inquiry: Inquiry, need: _Need, namespace: str) -> Explanation | None:
    remedy = f"Create it in namespace {namespace}, correct the name, or mark the reference optional"
    if missing := await inquiry.absence(need.of, need.name, namespace, remedy):
        return missing.noting(f"It is needed for {need.purpose}.")
    holder = await inquiry.find(need.of, need.name, namespace)
    if not isinstance(holder, ConfigMap | Secret):
        return None
    present = {*holder.data, *(holder.binary_data if isinstance(holder, ConfigMap) and need.takes_binary else ())}
    if not (lacking := [key for key in need.keys if key not in present]):
        return None
    return trouble(
        holder,
        "MissingKey",
        "has no key " + ", ".join(f'"{key}"' for key in lacking),
        f"Add the key, or correct the reference to it.{suggestion(lacking[0], present)}",
        [f"It is needed for {need.purpose}.", f"Its keys: {listed(sorted(present))}." if present else "It is empty."],
    )


async def secret_values(inquiry: Inquiry, pod: Pod) -> list[str]:
    """Return the values of the pod's Secrets, which its log might show, the longest first."""
    names = dict.fromkeys(need.name for need in _needs(pod) if need.of is Secret)
    secrets = [await inquiry.find(Secret, name, pod.metadata.namespace) for name in names]
    texts = (value.decode(errors="replace") for secret in secrets if secret for value in secret.data.values())
    lines = (line.strip() for text in texts for line in text.splitlines())
    return sorted((line for line in lines if len(line) >= _SHORTEST_SECRET), key=len, reverse=True)
