import json
import re
import subprocess
import urllib.request

from tests import forking
from tests.builders import deployment, resource, service
from tools.robustness.servers import until


def test_a_snapshot_is_taken_and_asked(wherry, cluster, tmp_path):
    cluster.apply(
        [deployment("web", 2), service("web"), resource("v1", "ResourceQuota", "q", spec={"hard": {"pods": 3}})]
    )
    file = tmp_path / "prod.snapshot"
    assert "objects of Kubernetes 1." in wherry("snapshot --kubeconfig", cluster.kubeconfig, file)
    taken = file.read_bytes()
    assert "exists, and is left as it is" in wherry.refused("snapshot --kubeconfig", cluster.kubeconfig, file)
    assert file.read_bytes() == taken

    manifest = json.dumps(deployment("web", 2, image="app:2"))
    said = wherry("what-if --apply - --kubeconfig", cluster.kubeconfig, input=manifest)
    assert said.startswith("Nothing gets worse.\n\n- Deployment default/web has 2 pods replaced by 2.")
    answer = json.loads(wherry("what-if --scale deployment/web=5 --output json --snapshot", file, status=1))
    first = answer["findings"][0]
    assert (first["kind"], first["namespace"], first["name"], first["reason"]) == (
        "Deployment",
        "default",
        "web",
        "PodsMissing",
    )
    assert "ResourceQuota default/q would be exceeded" in first["why"]
    assert answer["notModelled"] == []

    for line in ("--drain node-9 --snapshot", "--scale web --snapshot", "--drain node-1 --kubeconfig"):
        done = wherry.run(f"what-if {line}", file)
        assert (done.returncode, done.stderr.count("\n"), done.stdout) == (2, 1, "")


def test_open_serves_the_changed_copy(wherry, cluster, tmp_path):
    cluster.snapshot().save(file := tmp_path / "snapshot")
    command = wherry.command("what-if --lose node-2 --open --snapshot", file)
    with (log := tmp_path / "log").open("w") as errors, forking.Popen(command, subprocess.PIPE, errors) as process:
        try:
            url = until(lambda: re.search(r"(http://\S+).*\n", log.read_text()))[1]
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
            assert opener.open(url).status == 200
        finally:
            process.terminate()
        assert process.stdout.read().startswith(b"Nothing gets worse.")
    assert process.returncode == 0
