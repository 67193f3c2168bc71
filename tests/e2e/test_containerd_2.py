"""A pod on containerd 2, whatever the machine's own is."""

import pytest

from tests.e2e.namespace import Namespace, container, mount
from tests.needs import require
from tools import debian
from wherry.host.conda import InstallError

# As in a container, where containerd's usual snapshotter cannot work.
_ON_AN_OVERLAY = """
    mkdir -p "$0" /run/lower /run/upper /run/work
    mount -t overlay overlay -o lowerdir=/run/lower,upperdir=/run/upper,workdir=/run/work "$0"
"""


@pytest.fixture
def programs():
    try:
        return debian.containerd_2()
    except InstallError as error:
        require(False, str(error))


def test_a_pod_runs_with_its_data_on_an_overlay_and_the_hosts_nri_socket_is_left_alone(machine, programs):
    machine.environment["PATH"] = f"{programs}:{machine.environment['PATH']}"
    machine.run("sh", "-ec", _ON_AN_OVERLAY, machine.data)
    machine.up()
    machine.pack_busybox()
    with machine.api() as api:
        version = api("GET", "/api/v1/nodes/alpha")["status"]["nodeInfo"]["containerRuntimeVersion"]
        assert version.startswith("containerd://2.")
        machine.run("sh", "-ec", "mkdir -p /run/outer/inner; mount -t tmpfs tmpfs /run/outer/inner")
        sealed = mount("outer", readOnly=True, recursiveReadOnly="Enabled")
        main = container("touch /outer/inner/file 2>&1 || true", volumeMounts=[sealed])
        ns = Namespace(machine, api, "work")
        [said] = ns.output(
            main, volumes=[{"name": "outer", "hostPath": {"path": "/run/outer"}}], securityContext={"runAsUser": 7}
        )
        assert said.endswith("Read-only file system")
        assert ns.main()["user"]["linux"]["uid"] == 7
    assert "nri" not in machine.run("ls", "/run").split()
