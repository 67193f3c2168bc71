"""A real node's logs reach a file, whole and in order."""

import json

from tests.e2e.machine import until
from tests.e2e.namespace import SLEEP, Namespace, container


def test_logs_are_shipped_across_a_rotation_and_a_restart(machine, tmp_path):
    def messages(**labels):
        records = map(json.loads, (tmp_path / "shipped").read_text().split("\n")[:-1])
        return [each["message"] for each in records if labels.items() <= each.items()]

    kubelet = {"kind": "KubeletConfiguration", "containerLogMaxSize": "100Ki", "containerLogMonitorInterval": "1s"}
    (tmp_path / "kubelet.yaml").write_text(json.dumps(kubelet | {"evictionHard": {}}))
    machine.up(
        node={"kubelet-config": str(tmp_path / "kubelet.yaml"), "ship-logs": {"file": str(tmp_path / "shipped")}}
    )
    machine.load_busybox()
    script = f"seq 5000; until [ -e /gate/open ]; do sleep 0.1; done; seq 5001 6000; echo oops >&2; {SLEEP}"
    with machine.api() as api:
        Namespace(machine, api, "shop").start(
            container(script, volumeMounts=[{"name": "gate", "mountPath": "/gate"}]),
            volumes=[{"name": "gate", "hostPath": {"path": str(tmp_path)}}],
        )
    ours = {"source": "container", "node": "alpha", "namespace": "shop", "pod": "pod", "container": "main"}
    until(lambda: len(messages(**ours)) == 5000 and list(machine.layout.logs.glob("*/main/0.log.1")))
    until(lambda: [line for line in messages(source="node", node="alpha") if line.endswith("ready")])

    machine.stop_wherry("KILL")
    (tmp_path / "open").touch()
    with (machine.layout.containerd / "containerd.log").open("a") as runtime:
        print("written meanwhile", file=runtime)
    machine.up()
    until(lambda: messages(**ours, stream="stderr") == ["oops"] and "6000" in messages(**ours))
    assert messages(**ours, stream="stdout") == [str(number) for number in range(1, 6001)]
    until(lambda: "written meanwhile" in messages(source="runtime", node="alpha"))
