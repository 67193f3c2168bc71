"""Volumes from Debian's own servers, and huge pages, which need more of a kernel than CI has."""

from pathlib import Path

import pytest

from tests.e2e.machine import until
from tests.e2e.namespace import SLEEP, container, mount
from tests.matrix.servers import PASSWORD, TARGET, iscsi_target, nfs_server, smb_server
from tests.matrix.smb_driver import SMB_DRIVER

SHARED = {"accessModes": ["ReadWriteMany"]}


@pytest.fixture(scope="module", autouse=True)
def prepared_guest():
    """Before the cluster starts, set huge pages aside, and start what stays mounted after its server has stopped."""
    pages = Path("/proc/sys/vm/nr_hugepages")
    pages.write_text("4")
    with nfs_server(Path("/srv/nfs")):
        yield
    pages.write_text("0")


def assert_two_pods_share(ns, volume, kind, served):
    for name, other in (("one", "two"), ("two", "one")):
        script = f"echo {name} >/data/{name}; until cat /data/{other} 2>/dev/null; do sleep 1; done"
        script += f"; grep -c ' /data {kind} ' /proc/mounts; {SLEEP}"
        ns.start(container(script, volumeMounts=[mount("data")]), name=name, volumes=[volume])
    until(lambda: (ns.logs("one"), ns.logs("two")) == ("two\n1\n", "one\n1\n"))
    ns.delete("one")
    ns.kubectl("exec", "two", "--", "sh", "-c", "echo still >>/data/two")
    ns.delete("two")
    assert {file.name: file.read_text() for file in served.iterdir()} == {"one": "one\n", "two": "two\nstill\n"}
    assert f" {kind} " not in Path("/proc/mounts").read_text()


@pytest.mark.parametrize(("kind", "version", "root"), [("nfs4", "4.2", ""), ("nfs", "3,nolock", "/srv/nfs")])
def test_two_pods_share_an_nfs_export(ns, kind, version, root):
    served = Path("/srv/nfs", ns.name)
    served.mkdir()
    source = {"server": "127.0.0.1", "path": f"{root}/{ns.name}"}
    volume = ns.bound_claim(nfs=source, mountOptions=f"nfsvers={version}".split(","), **SHARED)
    assert_two_pods_share(ns, volume, kind, served)


def test_two_pods_share_an_smb_folder_once_their_secret_is_right(ns, tmp_path):
    guest, served = ns.machine, Path("/srv/smb")
    declared = {"metadata": {"name": SMB_DRIVER}, "spec": {"attachRequired": False}}
    ns.api("POST", "/apis/storage.k8s.io/v1/csidrivers", declared)
    ns.create("secrets", "account", stringData={"username": "user", "password": "wrong"})
    source = {
        "driver": SMB_DRIVER,
        "volumeHandle": "files",
        "volumeAttributes": {"source": "//127.0.0.1/files"},
        "nodeStageSecretRef": {"name": "account", "namespace": ns.name},
    }
    volume = ns.bound_claim(csi=source, mountOptions=["vers=3.1.1"], **SHARED)
    with (
        smb_server(served),
        guest.background("python", "-m", "tests.matrix.smb_driver", guest.layout.kubelet, tmp_path),
    ):
        until((tmp_path / "registered").exists)
        ns.start(container(volumeMounts=[mount("data")]), volumes=[volume])
        assert "Permission denied" in ns.event("FailedMount")
        ns.delete()

        ns.patch("secrets/account", {"stringData": {"password": PASSWORD}})
        assert_two_pods_share(ns, volume, "cifs", served)


def test_an_iscsi_disk_keeps_its_files_from_one_session_to_the_next(ns, tmp_path):
    ns.create(
        "secrets", "chap", stringData={"node.session.auth.username": "me", "node.session.auth.password": PASSWORD}
    )
    source = {"targetPortal": "127.0.0.1", "iqn": TARGET, "lun": 1, "chapAuthSession": True}
    volume = ns.bound_claim(iscsi=source | {"secretRef": {"name": "chap"}})
    main = container("echo run >>/data/runs; cat /data/runs", volumeMounts=[mount("data")])
    with iscsi_target(tmp_path / "disk"):
        for runs in (1, 2):
            assert ns.output(main, volumes=[volume]) == ["run"] * runs
            ns.delete()
            assert not list(Path("/sys/class/iscsi_session").iterdir())


def test_containers_share_the_huge_pages_of_their_pod(ns):
    def taking(name):
        script = f"fallocate -l 4194304 /huge/{name} 2>/dev/null && echo given || echo refused; {SLEEP}"
        return container(script, name, volumeMounts=[mount("huge", subPath=name, path="/huge")])

    # The hostPath has no size of its own, so only the pod's cgroup stands in the way.
    volume = {"name": "huge", "hostPath": {"path": "/dev/hugepages"}}
    limits = {"limits": {"hugepages-2Mi": "4Mi", "memory": "64Mi"}}
    ns.start(taking("one"), taking("two"), volumes=[volume], resources=limits)
    outcomes = [until(lambda name=name: ns.logs(query=f"container={name}")) for name in ("one", "two")]
    ns.machine.run("rm", "-r", "/dev/hugepages/one", "/dev/hugepages/two")
    assert sorted(outcomes) == ["given\n", "refused\n"]
