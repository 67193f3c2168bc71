"""Changes to small clusters, each with what upstream does.

A scenario has a namespace and three nodes of four cores to itself, so that all can share one control plane.
`$` stands for the scenario's name. Its nodes are `$-a1` and `$-a2` in the zone `$-a`, and `$-b1` in the zone `$-b`.
"""

import json
from typing import NamedTuple

ZONE, HOST, POOL = "topology.kubernetes.io/zone", "kubernetes.io/hostname", "example.com/pool"
NODES = ("$-a1", "$-a2", "$-b1")


class Scenario(NamedTuple):
    first: list
    change: dict  # The arguments of `what_if`.
    harmed: str = ""  # As in `Deployment/web Service/web`.
    others: str = ""  # The workloads whose pods change with no harm.


def _object(api_version, kind, name, **members):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **members}


def _pod_spec(cpu="500m", image="app:1", on=None, **more):
    container = {"name": "app", "image": image, "resources": {"requests": {"cpu": cpu}}, **more.pop("container", {})}
    tolerations = [{"key": POOL, "operator": "Exists"}]
    spec = {"containers": [container], "nodeSelector": {POOL: "$"}, "tolerations": tolerations, **more}
    if on:
        preference = {"matchExpressions": [{"key": HOST, "operator": "In", "values": [on]}]}
        preferred = [{"weight": 100, "preference": preference}]
        spec["affinity"] = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    return spec | {"terminationGracePeriodSeconds": 1}


def _workload(kind, name, replicas, spec=None, **pod):
    template = {"metadata": {"labels": {"app": name}}, "spec": _pod_spec(**pod)}
    own = {"selector": {"matchLabels": {"app": name}}, "template": template, **(spec or {})}
    return _object("apps/v1", kind, name, spec=own | ({} if replicas is None else {"replicas": replicas}))


def web(replicas=2, name="web", **pod):
    return _workload("Deployment", name, replicas, **pod)


def _apart():
    term = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": HOST}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def _service(name="web", app=None):
    return _object("v1", "Service", name, spec={"selector": {"app": app or name}, "ports": [{"port": 80}]})


def _budget(**spec):
    return _object(
        "policy/v1", "PodDisruptionBudget", "web", spec={"selector": {"matchLabels": {"app": "web"}}, **spec}
    )


def _quota(**hard):
    return _object("v1", "ResourceQuota", "team", spec={"hard": hard})


_CLAIM = {"accessModes": ["ReadWriteOnce"], "storageClassName": "$", "resources": {"requests": {"storage": "1Gi"}}}


def _volume(key=HOST, value="$-b1", policy="Retain"):
    terms = [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]
    spec = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "$",
        "persistentVolumeReclaimPolicy": policy,
        "local": {"path": "/data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": terms}},
    }
    return _object("v1", "PersistentVolume", "$", spec=spec)


def _database(**pod):
    claims = [{"metadata": {"name": "data"}, "spec": _CLAIM}]
    return _workload("StatefulSet", "db", 1, spec={"serviceName": "db", "volumeClaimTemplates": claims}, **pod)


def _policy(expression):
    rules = [{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["*"], "resources": ["deployments"]}]
    constraints = {"resourceRules": rules, "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "$"}}}
    spec = {"matchConstraints": constraints, "validations": [{"expression": expression}]}
    binding = {"policyName": "$", "validationActions": ["Deny"]}
    return [
        _object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "$", spec=spec),
        _object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", "$", spec=binding),
    ]


_URGENT = _object("scheduling.k8s.io/v1", "PriorityClass", "$", value=1000)
_RECREATE = {"strategy": {"type": "Recreate"}}
_NO_SURGE = {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}
_SETTINGS = {"envFrom": [{"configMapRef": {"name": "settings"}}]}
_BASELINE = _object("v1", "Namespace", "$")
_BASELINE["metadata"]["labels"] = {"pod-security.kubernetes.io/enforce": "baseline"}
_ONLY_ON_B = {"nodeSelector": {POOL: "$", ZONE: "$-b"}}
_WEB_PODS = {"matchLabels": {"app": "web"}}
_SPREAD = [{"maxSkew": 1, "topologyKey": HOST, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": _WEB_PODS}]
_WEB = "Deployment/web"

SCENARIOS = {
    "quota-stalls-rollout": Scenario([_quota(pods="2"), web(), _service()], {"apply": [web(image="app:2")]}, _WEB),
    "quota-has-room": Scenario([_quota(pods="3"), web(), _service()], {"apply": [web(image="app:2")]}, "", _WEB),
    "quota-and-no-surge": Scenario(
        [_quota(pods="2"), web(spec=_NO_SURGE), _service()], {"apply": [web(image="app:2", spec=_NO_SURGE)]}, "", _WEB
    ),
    "scale-past-nodes": Scenario([web(cpu="3")], {"scale": {"deployment/web": 4}}, _WEB),
    "scale-within-nodes": Scenario([web(cpu="1")], {"scale": {"deployment/web": 9}}, "", _WEB),
    "scale-down": Scenario([web(3), _service()], {"scale": {"deployment/web": 1}}, "", _WEB),
    "scale-to-nothing": Scenario([web(), _service()], {"scale": {"deployment/web": 0}}, "Service/web", _WEB),
    "apart-stalls-rollout": Scenario(
        [web(3, affinity=_apart())], {"apply": [web(3, image="app:2", affinity=_apart())]}, _WEB
    ),
    "recreate-is-an-outage": Scenario(
        [web(spec=_RECREATE), _service()], {"apply": [web(image="app:2", spec=_RECREATE)]}, "Service/web", _WEB
    ),
    "missing-config": Scenario([web()], {"apply": [web(container=_SETTINGS)]}, _WEB),
    "config-comes-along": Scenario(
        [web()], {"apply": [web(container=_SETTINGS), _object("v1", "ConfigMap", "settings")]}, "", _WEB
    ),
    "selector-is-dropped": Scenario(
        [web(1, cpu="3", **_ONLY_ON_B)], {"apply": [web(2, cpu="3", spec=_NO_SURGE)]}, "", _WEB
    ),
    "service-selects-nothing": Scenario([web(), _service()], {"apply": [_service(app="webb")]}, "Service/web"),
    "same-again": Scenario([web(), _service()], {"apply": [web(), _service()]}),
    "policy-refuses": Scenario([*_policy("object.spec.replicas <= 3"), web()], {"apply": [web(5)]}, _WEB),
    "policy-allows": Scenario([*_policy("object.spec.replicas <= 3"), web()], {"apply": [web(3)]}, "", _WEB),
    "pod-security-stalls": Scenario([_BASELINE, web()], {"apply": [web(hostNetwork=True)]}, _WEB),
    "urgent-preempts": Scenario(
        [_URGENT, web(3, cpu="3")],
        {"apply": [web(1, "urgent", cpu="3", priorityClassName="$")]},
        _WEB,
        "Deployment/urgent",
    ),
    "urgent-has-room": Scenario(
        [_URGENT, web(cpu="3")], {"apply": [web(1, "urgent", cpu="3", priorityClassName="$")]}, "", "Deployment/urgent"
    ),
    "daemon-rolls-out": Scenario(
        [_workload("DaemonSet", "agent", None)],
        {"apply": [_workload("DaemonSet", "agent", None, image="app:2")]},
        "",
        "DaemonSet/agent",
    ),
    "database-rolls-out": Scenario(
        [_volume(), _database()], {"apply": [_database(image="app:2")]}, "", "StatefulSet/db"
    ),
    "delete-unused": Scenario([web(), web(name="old")], {"delete": ["deployment/old"]}, "", "Deployment/old"),
    "delete-claim-and-data": Scenario(
        [_volume(policy="Delete"), _object("v1", "PersistentVolumeClaim", "data", spec=_CLAIM)],
        {"delete": ["pvc/data"]},
        "PersistentVolumeClaim/data",
    ),
    "budget-blocks-drain": Scenario(
        [web(on="$-b1"), _budget(minAvailable=2)], {"drain": ["$-b1"]}, f"{_WEB} Node/$-b1"
    ),
    "budget-paces-drain": Scenario(
        [web(on="$-b1"), _service(), _budget(maxUnavailable=1)], {"drain": ["$-b1"]}, "", _WEB
    ),
    "drain-takes-all-replicas": Scenario([web(on="$-b1"), _service()], {"drain": ["$-b1"]}, "Service/web", _WEB),
    "drain-leaves-daemons": Scenario([_workload("DaemonSet", "agent", None), web(on="$-a1")], {"drain": ["$-b1"]}),
    "drain-of-local-volume": Scenario([_volume(), _database()], {"drain": ["$-b1"]}, "StatefulSet/db"),
    "drain-loses-bare-pod": Scenario(
        [_object("v1", "Pod", "shell", spec=_pod_spec(on="$-b1"))], {"drain": ["$-b1"]}, "Pod/shell"
    ),
    "zone-has-all-replicas": Scenario(
        [web(**_ONLY_ON_B), _service()], {"lose": [f"{ZONE}=$-b"]}, f"{_WEB} Service/web"
    ),
    "node-has-one-of-three": Scenario(
        [web(3, cpu="1", topologySpreadConstraints=_SPREAD), _service()], {"lose": ["$-b1"]}, "", _WEB
    ),
    "node-has-only-a-daemon": Scenario([_workload("DaemonSet", "agent", None), web(on="$-a1")], {"lose": ["$-b1"]}),
    "node-has-the-database": Scenario(
        [_volume(ZONE, "$-a"), _database(on="$-a1")], {"lose": ["$-a1"]}, "StatefulSet/db"
    ),
}


def named(name):
    """Return a scenario with its own name filled in, and with its namespace on the objects."""
    scenario = Scenario(*json.loads(json.dumps(SCENARIOS[name]).replace("$", name)))
    for obj in (*scenario.first, *scenario.change.get("apply", ())):
        obj["metadata"]["namespace"] = name
    return scenario._replace(first=[_object("v1", "Namespace", name), *scenario.first])


def labels_of_nodes(name):
    nodes = (node.replace("$", name) for node in NODES)
    return {node: {POOL: name, ZONE: node[:-1], "topology.kubernetes.io/region": name} for node in nodes}


WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "Pod")


def predicted(findings):
    """Return what an answer's findings say is harmed, and which other workloads they say are affected."""
    harmed = {f"{each['kind']}/{each['name']}" for each in findings if each["harmful"]}
    workloads = {f"{each['kind']}/{each['name']}" for each in findings if each["kind"] in WORKLOADS}
    return harmed, workloads - harmed
