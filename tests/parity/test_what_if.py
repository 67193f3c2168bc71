"""A copy of upstream's control plane does it no harm, and stays as that is."""

import gzip
import json
import socket
import subprocess
import sys

import pytest

import tools.reference
from tests.builders import deployment, resource
from wherry import Cluster

PLANTED = "correct-horse-battery"


def test_upstream_gets_only_reads_and_its_secret_and_webhook_are_left_alone(kubectl, tmp_path):
    policy, log, file = tmp_path / "policy.json", tmp_path / "audit.log", tmp_path / "snapshot"
    policy.write_text(json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "Metadata"}]}))
    flags = [f"--audit-policy-file={policy}", f"--audit-log-path={log}"]
    with (
        socket.create_server(("127.0.0.1", 0)) as webhook,
        tools.reference.control_plane(tmp_path / "upstream", flags=flags) as kubeconfig,
    ):

        def run(*words, stdin=""):
            done = subprocess.run([*map(str, words), "--kubeconfig", kubeconfig], input=stdin.encode(), stdout=-1)
            return done.returncode, done.stdout.decode()

        rules = [{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["*/scale"]}]
        hook = {"name": "planted.example.com", "rules": rules, "admissionReviewVersions": ["v1"], "sideEffects": "None"}
        hook["clientConfig"] = {"url": f"https://127.0.0.1:{webhook.getsockname()[1]}"}
        objects = [
            resource("v1", "Secret", "db", stringData={"password": PLANTED}),
            resource("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "planted", webhooks=[hook]),
            deployment("web"),
            deployment("db", kind="StatefulSet"),
        ]
        assert run(kubectl, "apply", "-f", "-", stdin="\n".join(map(json.dumps, objects)))[0] == 0
        for workload in ("deployment/web", "statefulset/db"):
            assert run(kubectl, "wait", workload, "--for=jsonpath={.status.replicas}=1", "--timeout=2m")[0] == 0
        made = run(kubectl, "get", "pods,replicasets,controllerrevisions", "-o=jsonpath={.items[*].metadata.uid}")[1]

        wherry = sys.executable, "-m", "wherry"
        assert run(*wherry, "snapshot", file)[0] == 0
        code, said = run(*wherry, "what-if", "--scale", "deployment/web=0")

        assert (code, "webhook planted.example.com would have been called" in said) == (2, True)
        webhook.setblocking(False)
        with pytest.raises(BlockingIOError):
            webhook.accept()

    events = map(json.loads, log.read_text().splitlines()[:-1])  # The last line may be cut off.
    assert {event["verb"] for event in events if "wherry" in event.get("userAgent", "")} == {"get", "list"}
    text = gzip.decompress(file.read_bytes()).decode()
    assert [form for form in (PLANTED, "Y29ycmVjdC1ob3JzZS1iYXR0ZXJ5") if form in text] == []
    with Cluster(snapshot=file, virtual_time=True) as copy:
        copy.advance(minutes=10)
        kept = [each for kind in ("pods", "replicasets", "controllerrevisions") for each in copy.list(kind)]
        assert [each["metadata"]["uid"] for each in kept] == made.split()
