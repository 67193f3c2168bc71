"""Reduces a namespace's contents to what two correct control planes must agree on."""

from tools.parity.controllers.plane import WORKLOADS, Contents, is_observed
from tools.parity.trees import Json, canonical, select

LONG_AGO = "2001-01-01T00:00:00Z"
NUDGE = "parity/nudge"
_HASH_LABELS = ("pod-template-hash", "controller-revision-hash", "controller.kubernetes.io/hash")
_JOB_UID_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")
_REVISIONS = ("currentRevision", "updateRevision")
_TIMES = ("startTime", "completionTime", "lastSuccessfulTime")


def _image(obj: Json) -> str:
    """It stands for the template's hash, since the templates of one workload differ in little else."""
    spec = obj.get("data", obj)["spec"]
    return spec.get("template", obj)["spec"]["containers"][0]["image"]


def _hashes(contents: Contents) -> dict[str, str]:
    images = {}
    for obj in (obj for kind in ("pod", "rs", "revision") for obj in contents.objects[kind].values()):
        for label in _HASH_LABELS:
            if digest := obj["metadata"].get("labels", {}).get(label):
                images[digest.rpartition("-")[2]] = _image(obj)
    return images


class View:
    def __init__(self, contents: Contents) -> None:
        self._contents, self._images = contents, _hashes(contents)

    def whole(self) -> Json:
        """By kind, the objects in an order that does not depend on made-up names."""
        view = {}
        for kind, objects in self._contents.objects.items():
            describe = {"pod": self.pod, "node": self.node}.get(kind, self._object)
            view[kind] = sorted(map(describe, objects.values()), key=lambda each: (each["name"], canonical(each)))
        return view

    def _name(self, name: str) -> str:
        stem, _, last = name.rpartition("-")
        return f"{stem}-<{self._images[last]}>" if last in self._images else name

    def _revision(self, name: str) -> str:
        """A revision of which nothing is left is known only by its hash, which each side makes in its own way."""
        return self._name(name) if name.rpartition("-")[2] in self._images else "<gone>"

    def _metadata(self, obj: Json) -> Json:
        metadata = obj["metadata"]
        labels = {
            key: self._images.get(value.rpartition("-")[2]) if key in _HASH_LABELS else value
            for key, value in metadata.get("labels", {}).items()
            if key not in (NUDGE, *_JOB_UID_LABELS)
        }
        prefix = metadata.get("generateName")
        is_random = prefix and len(metadata["name"]) == len(prefix) + 5
        return {
            "name": self._name(prefix.rstrip("-") if is_random else metadata["name"]),
            "terminating": "deletionTimestamp" in metadata,
            "labels": labels,
            "annotations": metadata.get("annotations"),
            "finalizers": metadata.get("finalizers"),
            "owners": [f"{owner['kind']} {self._name(owner['name'])}" for owner in metadata.get("ownerReferences", ())],
        }

    def pod(self, pod: Json) -> Json:
        spec, ready = pod["spec"], select(pod, "status.conditions.type=Ready")
        return self._metadata(pod) | {
            "image": _image(pod),
            "bound": "nodeName" in spec,
            "phase": pod["status"].get("phase"),
            "ready": [(each["status"], each.get("lastTransitionTime") == LONG_AGO) for each in ready],
            "restarts": select(pod, "status.containerStatuses.*.restartCount"),
            "hostname": spec.get("hostname"),
            "claims": sorted(select(pod, "spec.volumes.*.persistentVolumeClaim.claimName")),
        }

    def node(self, node: Json) -> Json:
        """A node is known by what it has and not by its name, since upstream picks at random which to update next."""
        pods = (pod for pod in self._contents.objects["pod"].values() if node_of(pod) == node["metadata"]["name"])
        return {
            "name": "node",
            "labels": len(node["metadata"]["labels"]),
            "taints": sorted(taint["effect"] for taint in node["spec"].get("taints", ())),
            "pods": sorted(map(self.pod, pods), key=canonical),
        }

    def place(self, pod: Json) -> str:
        """Pods of one place are interchangeable."""
        node = self._contents.objects["node"].get(node_of(pod))
        return canonical([self.pod(pod), node and self.node(node)])

    def _object(self, obj: Json) -> Json:
        status = dict(obj.get("status", {}))
        status |= {name: "<time>" for name in _TIMES if name in status}
        status |= {name: self._revision(status[name]) for name in _REVISIONS if name in status}
        status["observedGeneration"] = is_observed(obj)
        status["conditions"] = {c["type"]: f"{c['status']} {c.get('reason')}" for c in status.get("conditions", ())}
        if isinstance(status.get("active"), list):
            status["active"] = sorted(job["name"] for job in status["active"])
        if uncounted := status.get("uncountedTerminatedPods"):
            status["uncountedTerminatedPods"] = {end: len(uids) for end, uids in uncounted.items()}
        if disrupted := status.get("disruptedPods"):
            status["disruptedPods"] = len(disrupted)
        spec = {name: obj.get("spec", {}).get(name) for name in ("replicas", "minReadySeconds")}
        return self._metadata(obj) | {"revision": obj.get("revision"), "spec": spec, "status": status}


def node_of(pod: Json) -> str:
    """The node that the pod is on or, for a DaemonSet's, is meant for."""
    wanted = "spec.affinity.nodeAffinity.required*.nodeSelectorTerms.0.matchFields.0.values.0"
    return pod["spec"].get("nodeName") or "".join(select(pod, wanted))


def newest_creation(contents: Contents) -> str:
    objects = (obj for kind in (*WORKLOADS, "pod") for obj in contents.objects[kind].values())
    return max((obj["metadata"]["creationTimestamp"] for obj in objects), default="")
