"""An operator's webhooks are reached with no certificate or route from the test."""

from pathlib import Path

import pytest

from tests.builders import condition, definition, widget
from wherry import ApiError, Cluster

PROGRAM = Path(__file__).with_name("programs") / "labeller.py"
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"generateName": "new-"}}
INSTALL = """
apiVersion: v1
kind: Service
metadata: {name: hooks}
spec: {selector: {app: hooks}, ports: [{port: 443, targetPort: 9443}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: labels}
webhooks:
  - name: labels.example.com
    clientConfig: {service: {namespace: default, name: hooks, path: /mutate}, caBundle: Cg==}
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE]}]
    admissionReviewVersions: [v1]
    sideEffects: None
"""


def test_two_copies_with_one_port_each_serve_their_own_cluster():
    with Cluster(virtual_time=True, apply=INSTALL) as one, Cluster(virtual_time=True, apply=INSTALL) as other:
        operator = one.run(["python", PROGRAM])
        other.run(["python", PROGRAM])
        for cluster in (one, other):
            own = cluster.get("namespace", "default")["metadata"]["uid"]
            assert cluster.create(SECRET)["metadata"]["labels"] == {"seen-in": own}

        operator.crash()
        with pytest.raises(ApiError, match="failed calling webhook"):
            one.create(SECRET)
        operator.start()
        assert one.create(SECRET)["metadata"]["labels"]


def test_a_definition_with_a_placeholder_for_its_authority_is_established_once_an_operator_runs(cluster):
    config = {"service": {"namespace": "default", "name": "hooks"}, "caBundle": "Cg=="}
    conversion = {"strategy": "Webhook", "webhook": {"clientConfig": config, "conversionReviewVersions": ["v1"]}}
    cluster.apply(definition(conversion=conversion))
    assert condition(cluster.get("crd", "widgets.example.com"), "Established")["reason"] == "InvalidCABundle"

    cluster.run(["sleep", "600"])

    assert cluster.apply(widget("first"))[0]["metadata"]["uid"]
