"""A claim just works on a real node, and its data lasts as long as it does."""

import json

from tests.builders import claim, mounting, pod
from tests.e2e.machine import IMAGE, until


def test_data_outlasts_its_pod_and_a_reset_but_not_its_claim(machine):
    def run(name, script, volume="data"):
        main = {
            "name": "main",
            "image": IMAGE,
            "command": ["sh", "-c", script],
            "volumeMounts": [{"name": volume, "mountPath": "/data"}],
        }
        settings = {"restartPolicy": "Never", "securityContext": {"runAsUser": 1000}}
        for manifest in (claim(volume), pod(name, containers=[main], volumes=mounting(volume), **settings)):
            machine.kubectl("apply", "-f", "-", stdin=json.dumps(manifest))
        machine.kubectl("wait", f"pod/{name}", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=90s")
        output = machine.kubectl("logs", name)
        machine.kubectl("delete", "pod", name)
        return output

    def notes():
        return sorted(path.read_text() for path in (machine.data / "volumes").glob("*/note"))

    machine.up()
    machine.load_busybox()
    run("writer", "echo first >/data/note")
    assert run("reader", "cat /data/note") == "first\n"
    run("other", "echo second >/data/note", volume="more")

    machine.kubectl("delete", "pvc", "data")
    until(lambda: notes() == ["second\n"])
    machine.run("wherry", "reset", "--yes")
    assert notes() == ["second\n"]
