"""A node group of real nodes."""

import json

from tests.builders import deployment, names
from tests.e2e.machine import IMAGE, until
from tests.e2e.namespace import container
from wherry.kubelet.layout import Layout

SERVE = "mkdir /www; hostname > /www/index.html; httpd -f -p 80 -h /www & trap exit TERM; wait"
PACE = {"gather-seconds": 0.2, "unneeded-seconds": 0, "after-growth-seconds": 0}


def test_pending_pods_grow_a_group_of_real_nodes_and_it_shrinks_again(machine):
    layouts = machine.layouts()
    machine.layouts = lambda: layouts

    def added():
        folders = sorted(machine.data.glob("nodes/*"))
        layouts.extend(set(map(Layout, folders)) - set(layouts))
        return folders

    def listed(plural):
        return api("GET", f"/api/v1/{plural}")["items"]

    def serving():
        added()
        pods = [each for each in listed("pods") if each["status"]["phase"] == "Running"]
        curl = ("curl", "--silent", "--max-time", "1")
        answering = (each for each in pods if machine.attempt(*curl, each["status"]["podIP"]).stdout)
        return {each["spec"]["nodeName"]: each["status"]["containerStatuses"][0]["containerID"] for each in answering}

    before = machine.traces()
    group = {"max": 2, "zone": "north", "capacity": {"cpu": 1}}
    machine.up(cloud={"node-groups": {"small": group}, "autoscaler": PACE})
    machine.load_busybox()
    web = deployment("web", 2, IMAGE, pod={"nodeSelector": {"topology.kubernetes.io/zone": "north"}})
    web["spec"]["template"]["spec"]["containers"] = [container(SERVE, resources={"requests": {"cpu": "600m"}})]
    machine.kubectl("apply", "--filename=-", stdin=json.dumps(web))
    with machine.api() as api:
        until(lambda: len(serving()) == 2)
        grown = serving()

        machine.stop_wherry("TERM")
        machine.run("wherry", "up", "--detach")
        until(lambda: serving() == grown)

        machine.kubectl("scale", "deployment/web", "--replicas=1")
        until(lambda: len(added()) == 1)
        (kept,) = serving().items()
        assert kept in grown.items()
        assert names(listed("nodes")) == ["alpha", kept[0]]

    machine.run("wherry", "down")
    until(lambda: machine.traces() == before or {}[str((before, machine.traces()))], 10)
    assert "Traceback" not in (machine.data / "wherry.log").read_text()
