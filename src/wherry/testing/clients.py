"""Points the environment, and the client libraries that are already imported, at one cluster."""

import asyncio
import sys
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pytest

R = TypeVar("R")
# Each of these would come before a kubeconfig.
_OVERRIDES = (
    "KUBERNETES_SERVICE_HOST",
    "KUBERNETES_SERVICE_PORT",
    "KUBERNETES_MASTER",
    "HELM_KUBEAPISERVER",
    "HELM_KUBECONTEXT",
    "HELM_KUBETOKEN",
)
# Where a library has noted the kubeconfig's place, on being imported.
_LOCATIONS = (
    ("kubernetes.config", "KUBE_CONFIG_DEFAULT_LOCATION"),
    ("kubernetes.config.kube_config", "KUBE_CONFIG_DEFAULT_LOCATION"),
    ("kubernetes_asyncio.config", "KUBE_CONFIG_DEFAULT_LOCATION"),
    ("kubernetes_asyncio.config.kube_config", "KUBE_CONFIG_DEFAULT_LOCATION"),
    ("lightkube.core.generic_client", "DEFAULT_KUBECONFIG"),
)
_MARK = "_wherry_test"


def point_at(kubeconfig: Path, patch: pytest.MonkeyPatch) -> None:
    patch.setenv("KUBECONFIG", str(kubeconfig))
    for name in _OVERRIDES:
        patch.delenv(name, raising=False)
    for module, name in _LOCATIONS:
        if module in sys.modules:
            patch.setattr(sys.modules[module], name, str(kubeconfig), raising=False)
    for name, point in (
        ("kubernetes", _kubernetes),
        ("kubernetes_asyncio", _kubernetes_asyncio),
        ("kr8s", _kr8s),
        ("lightkube", _lightkube),
    ):
        if name in sys.modules:
            point(sys.modules[name], kubeconfig, patch)


def _divert(cls: Any, make: Callable[[dict[str, Any]], dict[str, Any]], patch: pytest.MonkeyPatch) -> None:
    """Give a client from before the test, such as a module's global, attributes that `make` derives from its own."""
    this_test, initialise = object(), cls.__init__
    stand_ins: dict[int, tuple[object, dict[str, Any]]] = {}

    def marking(client: object, *arguments: object, **named: object) -> None:
        vars(client)[_MARK] = this_test
        initialise(client, *arguments, **named)

    def state(client: object) -> dict[str, Any]:
        own: dict[str, Any] = object.__getattribute__(client, "__dict__")
        if own.get(_MARK) is this_test:
            return own
        if id(client) not in stand_ins:
            stand_ins[id(client)] = client, make(own)
        return stand_ins[id(client)][1]

    def get(client: object, name: str) -> Any:
        if name in object.__getattribute__(client, "__dict__") and name in state(client):
            return state(client)[name]
        return object.__getattribute__(client, name)

    def set_(client: object, name: str, value: object) -> None:
        if name in vars(client):
            state(client)[name] = value
        else:
            object.__setattr__(client, name, value)

    for name, method in (("__init__", marking), ("__getattribute__", get), ("__setattr__", set_)):
        patch.setattr(cls, name, method)


def _elsewhere(work: Coroutine[Any, Any, R]) -> R:
    with ThreadPoolExecutor(1) as other_thread:  # This one may have a running loop.
        return other_thread.submit(asyncio.run, work).result()


def _own_default(configuration: Any, patch: pytest.MonkeyPatch) -> None:
    """Have an official client keep a default configuration that lasts only as long as the test."""
    default = configuration()

    def set_default(new: object) -> None:
        nonlocal default
        default = deepcopy(new) if new else configuration()

    patch.setattr(configuration, "set_default", staticmethod(set_default))
    patch.setattr(configuration, "get_default", staticmethod(lambda: default), raising=False)
    patch.setattr(configuration, "get_default_copy", staticmethod(lambda: deepcopy(default)))


def _kubernetes(library: Any, kubeconfig: Path, patch: pytest.MonkeyPatch) -> None:
    def make(earlier: dict[str, Any]) -> dict[str, Any]:
        new = library.client.ApiClient()
        return earlier | {"configuration": new.configuration, "rest_client": new.rest_client}

    _own_default(library.client.Configuration, patch)
    library.config.load_kube_config(str(kubeconfig), temp_file_path=str(kubeconfig.parent))
    _divert(library.client.ApiClient, make, patch)


def _kubernetes_asyncio(library: Any, kubeconfig: Path, patch: pytest.MonkeyPatch) -> None:
    _own_default(library.client.Configuration, patch)
    _elsewhere(library.config.load_kube_config(str(kubeconfig)))


def _kr8s(library: Any, kubeconfig: Path, patch: pytest.MonkeyPatch) -> None:
    async def log_in() -> dict[str, Any]:
        api = library.asyncio.Api(kubeconfig=str(kubeconfig), bypass_factory=True)
        await api.auth
        return dict(vars(api))

    _divert(library.asyncio.Api, lambda _: _elsewhere(log_in()), patch)


def _lightkube(library: Any, kubeconfig: Path, patch: pytest.MonkeyPatch) -> None:
    def make(cls: Any, earlier: dict[str, Any]) -> dict[str, Any]:
        new: dict[str, Any] = vars(cls())
        for name in new.keys() & earlier.keys():  # Its parts keep their settings, such as the field manager.
            settings = getattr(earlier[name], "__dict__", {})
            kept = {key: value for key, value in settings.items() if isinstance(value, str | bool)}
            getattr(new[name], "__dict__", {}).update(kept)
        return new

    # In a pod, it would take the pod's own account first.
    patch.setattr(library.KubeConfig, "from_env", classmethod(lambda cls, *_, **__: cls.from_file(kubeconfig)))
    for cls in (library.Client, library.AsyncClient):
        _divert(cls, partial(make, cls), patch)
