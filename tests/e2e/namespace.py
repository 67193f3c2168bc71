"""One test's namespace in a running cluster, and short ways to make and watch pods there."""

import uuid
from contextlib import contextmanager

from tests.e2e.machine import IMAGE, until

SLEEP = "trap exit TERM; sleep 1000 & wait"


def container(script=SLEEP, name="main", **fields):
    return {"name": name, "image": IMAGE, "command": ["sh", "-c", script], **fields}


def shell(script):
    return {"exec": {"command": ["sh", "-c", script]}}


def mount(name, path=None, **fields):
    return {"name": name, "mountPath": path or f"/{name}", **fields}


def condition(obj, type):
    return {each["type"]: each for each in obj["status"]["conditions"]}[type]


class Namespace:
    def __init__(self, machine, api, name):
        self.machine, self.api, self.name = machine, api, name
        self.root = f"/api/v1/namespaces/{name}"
        api("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        until(lambda: api("GET", f"{self.root}/serviceaccounts/default"))

    @classmethod
    @contextmanager
    def for_a_test(cls, machine, api):
        """A new one, whose pods are killed afterwards."""
        made = cls(machine, api, f"test-{uuid.uuid4().hex[:8]}")
        yield made
        api("DELETE", f"{made.root}/pods?gracePeriodSeconds=0")

    def kubectl(self, *arguments, stdin=""):
        return self.machine.kubectl("--namespace", self.name, *arguments, stdin=stdin)

    def create(self, plural, name, **fields):
        return self.api("POST", f"{self.root}/{plural}", {"metadata": {"name": name}, **fields})

    def patch(self, path, patch):
        return self.api("PATCH", f"{self.root}/{path}", patch, "application/strategic-merge-patch+json")

    def start(self, *containers, name="pod", labels=None, annotations=None, **spec):
        spec = {"containers": containers or [container()], "nodeName": "alpha", **spec}
        metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
        return self.api("POST", f"{self.root}/pods", {"metadata": metadata, "spec": spec})

    def pod(self, name="pod"):
        return self.api("GET", f"{self.root}/pods/{name}")

    def names(self):
        return [pod["metadata"]["name"] for pod in self.api("GET", f"{self.root}/pods")["items"]]

    def main(self, name="pod"):
        """The status of the pod's first container."""
        pod = self.pod(name)
        return {each["name"]: each for each in pod["status"]["containerStatuses"]}[pod["spec"]["containers"][0]["name"]]

    def ready(self, name="pod"):
        until(lambda: condition(self.pod(name), "Ready")["status"] == "True")
        return self.pod(name)

    def finished(self, name="pod"):
        until(lambda: self.pod(name)["status"]["phase"] in ("Succeeded", "Failed"))
        return self.pod(name)

    def waits(self, reason, name="pod"):
        until(lambda: self.main(name)["state"]["waiting"]["reason"] == reason)
        return self.main(name)["state"]["waiting"]

    def logs(self, name="pod", query=""):
        return self.api("GET", f"{self.root}/pods/{name}/log?{query}")

    def output(self, *containers, name="pod", **spec):
        """The lines that a pod writes on its way to success."""
        self.start(*containers, name=name, restartPolicy="Never", **spec)
        pod = self.finished(name)
        assert pod["status"]["phase"] == "Succeeded", (pod["status"], self.logs(name))
        return self.logs(name).splitlines()

    def event(self, reason):
        def messages():
            return [
                each["message"] for each in self.api("GET", f"{self.root}/events")["items"] if each["reason"] == reason
            ]

        return until(messages)[0]

    def delete(self, name="pod"):
        """Waits until nothing is left of the pod."""
        uid = self.api("DELETE", f"{self.root}/pods/{name}")["metadata"]["uid"]
        until(lambda: name not in self.names() and not self.machine.traces_of(uid))

    def bound_claim(self, suffix="", **source):
        """A pod's volume named `data`."""
        size, common = {"storage": "1Gi"}, {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
        common |= {key: source[key] for key in ("volumeMode", "accessModes") if key in source}
        name, volume = f"data{suffix}", f"{self.name}{suffix}"
        claim = self.create(
            "persistentvolumeclaims", name, spec={"resources": {"requests": size}, "volumeName": volume, **common}
        )
        owner = {key: claim["metadata"][key] for key in ("name", "namespace", "uid")}
        spec = {"capacity": size, "claimRef": owner, **common, **source}
        self.api("POST", "/api/v1/persistentvolumes", {"metadata": {"name": volume}, "spec": spec})
        self.patch(f"persistentvolumeclaims/{name}/status", {"status": {"phase": "Bound"}})
        return {"name": "data", "persistentVolumeClaim": {"claimName": name}}


def assert_a_pod_has_ids_of_its_own(ns):
    script = "cat /proc/self/uid_map; touch /scratch/file; stat -c %u /scratch/file"
    probe = container(script, volumeMounts=[mount("scratch")])
    mapping, owner = ns.output(probe, name="apart", hostUsers=False, volumes=[{"name": "scratch", "emptyDir": {}}])
    inside, outside, count = map(int, mapping.split())
    assert (inside, outside > 65535, count, owner) == (0, True, 65536, "0")
