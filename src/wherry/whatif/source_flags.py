"""Flags of the source's control plane that the copy does not have, as far as its static pods show them."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from wherry.api.types.core import Pod
from wherry.server.admission.plugins import OFF_BY_DEFAULT, PLUGINS

_ON_BY_DEFAULT = {plugin.name for plugin in PLUGINS} - set(OFF_BY_DEFAULT)
# These judge who asks, or how often, and not what is asked for.
_NOT_ABOUT_OBJECTS = {"NodeRestriction", "OwnerReferencesPermissionEnforcement", "EventRateLimit"}


def _values(pods: Iterable[Pod], component: str, flag: str) -> Iterator[str]:
    for pod in pods:
        if pod.metadata.labels.get("component") != component:
            continue
        words = [word for container in pod.spec.containers for word in (*container.command, *container.args)]
        for word, following in pairwise([*words, ""]):
            name, equals, value = word.partition("=")
            if name == flag:
                yield from (value if equals else following).split(",")


def admission_differences(pods: list[Pod]) -> list[str]:
    """Return how the API server's admission differs from the default, in words that follow "it has"."""
    enabled = set(_values(pods, "kube-apiserver", "--enable-admission-plugins")) - _ON_BY_DEFAULT
    disabled = set(_values(pods, "kube-apiserver", "--disable-admission-plugins")) & _ON_BY_DEFAULT
    found = [f"{name} on" for name in sorted(enabled - _NOT_ABOUT_OBJECTS) if name]
    found += [f"{name} off" for name in sorted(disabled - _NOT_ABOUT_OBJECTS)]
    if any(_values(pods, "kube-apiserver", "--admission-control-config-file")):
        found.append("a configuration file")
    return found


def has_scheduler_config(pods: list[Pod]) -> bool:
    return any(_values(pods, "kube-scheduler", "--config"))
