"""A CSI volume is attached before it is mounted, and detached after it is unmounted."""

from tests.e2e.drivers import DRIVER
from tests.e2e.machine import until
from tests.e2e.namespace import SLEEP, Namespace, container, mount

STORAGE = "/apis/storage.k8s.io/v1"


def test_a_pod_waits_for_its_volume_to_be_attached(machine, tmp_path):
    machine.up()
    machine.pack_busybox()
    plugin = ("python", "-m", "tests.e2e.drivers", "csi", machine.layout.kubelet, tmp_path)
    with machine.api() as api, machine.background(*plugin):
        ns = Namespace(machine, api, "shop")
        api("POST", f"{STORAGE}/csidrivers", {"metadata": {"name": DRIVER}, "spec": {"attachRequired": True}})
        until(lambda: api("GET", f"{STORAGE}/csinodes/alpha")["spec"]["drivers"][0])
        claim = ns.bound_claim(csi={"driver": DRIVER, "volumeHandle": "one"})
        ns.start(container(f"touch /data/here; {SLEEP}", volumeMounts=[mount("data")]), volumes=[claim])

        attachment = until(lambda: api("GET", f"{STORAGE}/volumeattachments")["items"][0])
        assert (attachment["spec"]["attacher"], attachment["spec"]["nodeName"]) == (DRIVER, "alpha")
        assert "not yet attached" in ns.event("FailedMount")
        assert not (tmp_path / "calls").exists()

        status = f"{STORAGE}/volumeattachments/{attachment['metadata']['name']}/status"
        api("PATCH", status, {"status": {"attached": True}}, "application/merge-patch+json")  # As an attacher does.
        until((tmp_path / "volume/here").exists)
        until(
            lambda: api("GET", "/api/v1/nodes/alpha")["status"]["volumesInUse"] == [f"kubernetes.io/csi/{DRIVER}^one"]
        )

        ns.delete()
        until(lambda: not api("GET", f"{STORAGE}/volumeattachments")["items"])
        assert (tmp_path / "calls").read_text().split()[-1] == "NodeUnstageVolume"
