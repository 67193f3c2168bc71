"""Points the environment, and the client libraries that are already imported, at one cluster."""

import asyncio
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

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
        ("kubernetes_asyncio.client", _kubernetes_asyncio),
        ("kr8s", _kr8s),
        ("lightkube", _lightkube),
    ):
        if name in sys.modules:
            point(sys.modules[name], kubeconfig, patch)


def _divert(cls: Any, attributes: tuple[str, ...], make: Callable[[Any], object], patch: pytest.MonkeyPatch) -> None:
    """Make a client from before the test, such as a module's global, take these attributes from a new one."""
    this_test, initialise = object(), cls.__init__
    stand_ins: dict[int, tuple[object, object]] = {}

    def marking(client: object, *arguments: object, **named: object) -> None:
        vars(client)[_MARK] = this_test
        initialise(client, *arguments, **named)

    def state(client: object) -> dict[str, Any]:
        if vars(client).get(_MARK) is this_test:
            return vars(client)
        if id(client) not in stand_ins:
            stand_ins[id(client)] = client, make(client)
        return vars(stand_ins[id(client)][1])

    def diverted(name: str) -> property:
        return property(lambda client: state(client)[name], lambda client, value: state(client).update({name: value}))

    patch.setattr(cls, "__init__", marking)
    for name in attributes:
        patch.setattr(cls, name, diverted(name), raising=False)


def _kubernetes(library: Any, kubeconfig: Path, patch: pytest.MonkeyPatch) -> None:
    patch.setattr(library.client.Configuration, "_default", None)
    library.config.load_kube_config(str(kubeconfig), temp_file_path=str(kubeconfig.parent))
    _divert(library.client.ApiClient, ("configuration", "rest_client"), lambda _: library.client.ApiClient(), patch)


def _kubernetes_asyncio(client: Any, _: Path, patch: pytest.MonkeyPatch) -> None:
    patch.setattr(client.Configuration, "_default", None)


def _kr8s(_library: Any, _: Path, patch: pytest.MonkeyPatch) -> None:
    api = sys.modules["kr8s._api"].Api

    async def logged_in() -> object:
        made = api(bypass_factory=True)
        await made.auth
        return made

    def make(_: object) -> object:
        with ThreadPoolExecutor(1) as elsewhere:  # This thread may have a running loop.
            return elsewhere.submit(asyncio.run, logged_in()).result()

    patch.setattr(api, "_instances", {})
    _divert(api, ("auth", "_session"), make, patch)


def _lightkube(library: Any, kubeconfig: Path, patch: pytest.MonkeyPatch) -> None:
    def make(earlier: Any) -> object:
        inner = vars(earlier)["_client"]
        cls = library.AsyncClient if isinstance(earlier, library.AsyncClient) else library.Client
        kept = {name: value for name in ("field_manager", "dry_run") if (value := getattr(inner, f"_{name}", None))}
        return cls(namespace=inner.namespace, **kept)

    # In a pod, it would take the pod's own account first.
    patch.setattr(library.KubeConfig, "from_env", classmethod(lambda cls, *_, **__: cls.from_file(kubeconfig)))
    for cls in (library.Client, library.AsyncClient):
        _divert(cls, ("_client",), make, patch)
