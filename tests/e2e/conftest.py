"""Fixtures for tests with real containers."""

import json

import pytest

from tests.e2e.machine import new_machine, until
from tests.e2e.namespace import Namespace
from tests.needs import require
from wherry.kubelet.runtimes.preflight import preflight_errors

PROVIDER_API = "credentialprovider.kubelet.k8s.io/v1"


@pytest.fixture(scope="session")
def containers_can_run():
    found = preflight_errors()
    require(not found, " ".join(map(str, found)))


@pytest.fixture
def machine(containers_can_run, kubectl, tmp_path):
    """One on which no cluster has run yet."""
    with new_machine(tmp_path, kubectl) as fresh:
        yield fresh


@pytest.fixture(scope="session")
def shared_cluster(containers_can_run, kubectl, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    kubelet = {
        "kind": "KubeletConfiguration",
        "staticPodPath": str(folder / "static"),
        "volumePluginDir": str(folder / "flex"),
        "clusterDNS": ["10.96.0.10"],
        "containerLogMaxSize": "1Mi",
        "containerLogMonitorInterval": "1s",
        "allowedUnsafeSysctls": ["kernel.msg*"],
        "evictionHard": {},
        "cpuCFSQuotaPeriod": "50ms",
    }
    providers = [{"name": "provider", "matchImages": ["127.0.0.1:5000/provided"], "apiVersion": PROVIDER_API}]
    token = {"serviceAccountTokenAudience": "registry", "cacheType": "ServiceAccount", "requireServiceAccount": True}
    token["requiredServiceAccountAnnotationKeys"] = ["example.com/role"]
    providers.append(
        providers[0] | {"name": "exchanger", "matchImages": ["127.0.0.1:5000/exchanged"], "tokenAttributes": token}
    )
    (folder / "kubelet.yaml").write_text(json.dumps(kubelet))
    (folder / "providers.yaml").write_text(json.dumps({"providers": providers}))
    (folder / "kernel.log").touch()
    node = {
        "kubelet-config": str(folder / "kubelet.yaml"),
        "kernel-log": str(folder / "kernel.log"),
        "capacity": {"hugepages-2Mi": "8Mi"},  # A filesystem of them can be mounted though the kernel has none.
        "runtime-handlers": {"second": "runc"},
        "registries": {
            "mirrored.invalid": {"mirrors": ["http://127.0.0.1:5000"], "username": "me", "password": "sesame"}
        },
        "image-credential-provider-config": str(folder / "providers.yaml"),
        "image-credential-provider-bin-dir": str(folder),
    }
    with new_machine(folder, kubectl) as machine:
        machine.environment["XDG_RUNTIME_DIR"] = "/run/user/gone"  # As it is after a logout.
        machine.up(node=node)
        machine.load_busybox()
        with machine.api() as api:
            yield machine, api


@pytest.fixture
def ns(shared_cluster):
    """A namespace of its own in a cluster that tests share."""
    with Namespace.for_a_test(*shared_cluster) as made:
        yield made
    until(lambda: not any(made.machine.layout.pods.iterdir()))
