"""An NFS export that two nodes can reach."""

from pathlib import Path

from tests.e2e.machine import until
from tests.e2e.namespace import SLEEP, Namespace, container, mount
from tests.matrix.guest import Guest
from tests.matrix.servers import nfs_server

GATEWAY = "10.95.0.1"  # The machine, as its nodes see it.


def test_a_volume_for_one_node_moves_only_once_a_pod_that_was_deleted_by_force_has_ended(kubectl, tmp_path):
    guest, served = Guest(tmp_path, kubectl), Path("/srv/turns")
    with nfs_server(served), guest.left_unchanged():
        guest.up(nodes=2)
        guest.pack_busybox()
        with guest.api() as api:
            ns = Namespace(guest, api, "work")
            volume = ns.bound_claim(nfs={"server": GATEWAY, "path": "/"})
            slow = "trap 'sleep 1; echo first ends >>/data/log; exit' TERM; echo first >>/data/log; sleep 1000 & wait"
            ns.start(container(slow, volumeMounts=[mount("data")]), name="first", volumes=[volume])
            until(lambda: (served / "log").exists() and (served / "log").read_text())

            second = container(f"echo second >>/data/log; {SLEEP}", volumeMounts=[mount("data")])
            ns.start(second, name="second", nodeName="node-2", volumes=[volume])
            assert "it is attached to alpha" in ns.event("FailedAttachVolume")
            assert "other nodes to release" in ns.event("FailedMount")
            api("DELETE", f"{ns.root}/pods/first?gracePeriodSeconds=0")

            until(lambda: "second" in (served / "log").read_text())
            assert (served / "log").read_text().splitlines() == ["first", "first ends", "second"]
