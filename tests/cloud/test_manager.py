"""`wherry cloud-controller-manager`, as a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests import forking
from tests.builders import condition, node, service
from tests.cloud import clouds
from wherry import Cluster
from wherry.cloud.marks import UNINITIALIZED

COMMAND = [sys.executable, "-m", "wherry", "cloud-controller-manager", "--secure-port=0"]


def test_it_runs_the_controllers_of_a_provider_against_any_server(tmp_path):
    clouds.install(tmp_path)
    config = tmp_path / "cloud.yaml"
    config.write_text("cloud: {options: {machines: [far]}}")
    variables = os.environ | {"PYTHONPATH": f"{tmp_path}:{Path(__file__).parents[2]}"}
    with Cluster(nodes=0, bare=True) as cluster:
        flags = ["--cloud-provider=paper", f"--cloud-config={config}", f"--kubeconfig={cluster.kubeconfig}"]
        flags += ["--allocate-node-cidrs", "--cluster-cidr=10.244.0.0/16"]
        cluster.apply(node("far", taints=[{"key": UNINITIALIZED, "effect": "NoSchedule"}]))
        cluster.apply(service("web", type="LoadBalancer"))
        with subprocess.Popen([*COMMAND, *flags], env=variables) as manager:
            try:
                cluster.wait("service", "web", until=lambda web: web["status"]["loadBalancer"]["ingress"])
                cluster.wait("node", "far", until=lambda far: far["spec"]["providerID"] == "paper://far")
                far = cluster.wait("node", "far", condition="NetworkUnavailable=False")
            finally:
                manager.terminate()
        assert (manager.returncode, condition(far, "NetworkUnavailable")["reason"]) == (0, "RouteCreated")


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [(["--cloud-provider=local"], "only in `wherry up`"), (["--cloud-provider=a", "--controllers=rout"], "no such")],
)
def test_what_it_cannot_do_is_refused(flags, complaint):
    done = forking.run(*COMMAND[1:], *flags, timeout=60)
    assert done.returncode
    assert complaint in done.stderr
