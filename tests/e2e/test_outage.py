"""A node that cannot reach the API keeps its pods going."""

import subprocess

from tests.e2e.machine import until
from tests.e2e.namespace import Namespace, container, mount


def test_a_pod_restarts_while_the_api_is_away_and_is_reported_afterwards(machine, tmp_path):
    flag, starts = tmp_path / "outage", tmp_path / "starts"
    command = ("python", "-m", "tests.e2e.outage", flag, "up", "--runtime", "containerd")
    with machine.background(*command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        until((machine.data / "kubeconfig").exists)
        machine.pack_busybox()
        with machine.api() as api:
            ns = Namespace(machine, api, "shop")
            ns.create("configmaps", "words", data={"WORD": "hello"})
            script = "echo $WORD $(cat /words/WORD) >>/host/starts; until rm /host/crash; do sleep 0.1; done; exit 1"
            ns.start(
                container(
                    script, envFrom=[{"configMapRef": {"name": "words"}}], volumeMounts=[mount("host"), mount("words")]
                ),
                volumes=[
                    {"name": "host", "hostPath": {"path": str(tmp_path)}},
                    {"name": "words", "configMap": {"name": "words"}},
                ],
            )
            ns.ready()

            flag.touch()
            (tmp_path / "crash").touch()
            until(lambda: starts.exists() and starts.read_text() == "hello hello\n" * 2, 40)
            assert ns.main()["restartCount"] == 0

            flag.unlink()
            until(lambda: ns.main()["restartCount"] == 1 and ns.main()["ready"])
            assert ns.main()["lastState"]["terminated"]["exitCode"] == 1
