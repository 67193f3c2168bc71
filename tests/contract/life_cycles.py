"""The life cycles of `Cluster.image`, played on simulated nodes or, with commands that do the same, on real ones.

`python -m tests.contract.life_cycles` prints what a real node reports, as JSON.
"""

import json
import re
import tempfile
from pathlib import Path

from tests.builders import pod
from wherry import Cluster

CASES = {}
FOREVER = ["sh", "-c", "trap 'exit 0' TERM; sleep 9999 & wait"]


def case(play):
    CASES[play.__name__] = play
    return play


class Story:
    """One pod, and what it has shown at each point of interest."""

    def __init__(self, cluster, name, is_real):
        self.cluster, self.name, self.is_real = cluster, name.replace("_", "-"), is_real
        self.image, self.statuses = f"{self.name}:1", []

    def start(self, life, real, both=None, **spec):
        """Make the pod. Its container has the fields `real` only on a real node, and `life` only on a simulated one."""
        main = {"name": "main", "image": self.image, **(both or {}), **(real if self.is_real else {})}
        if not self.is_real:
            self.cluster.image(main["image"], **life)
        made = pod(self.name, containers=[main], **spec)
        made["metadata"]["finalizers"] = ["example.com/keep"]  # So that its last status can be read.
        self.cluster.apply(made)

    def until(self, holds):
        def shows(found):
            return holds(found["status"].get("containerStatuses", [{}])[0], found)

        self.statuses.append(_summary(self.cluster.wait("pod", self.name, until=shows, timeout=120)))

    def until_waiting(self, reason):
        self.until(lambda main, found: main["state"]["waiting"]["reason"] == reason and found["status"]["podIP"])

    def until_ready(self):
        self.until(lambda main, _: main["ready"])

    def until_phase(self, phase):
        self.until(lambda _, found: found["status"]["phase"] == phase)

    def ending_with(self, reason):
        """Return the statuses and the events, once there is one with this reason."""

        def is_last(event):
            return (event["involvedObject"]["name"], event["reason"]) == (self.name, reason)

        self.cluster.wait("events", count=1, until=is_last, timeout=120)
        events = self.cluster.list("events", fields=f"involvedObject.name={self.name}")
        texts = {f"{each['type']} {each['reason']}: {_general(each['message'])}" for each in events}
        return {"statuses": self.statuses, "events": sorted(texts)}


def _general(text):
    """Leave out the registry's own complaint, and how far a back-off has grown."""
    return re.sub(r"back-off \d+s", "back-off", re.sub(r'(?s)(Failed to pull image "\S+"): .*', r"\1", text))


def _state(state):
    kept = ("reason", "exitCode", "message")
    return {name: {key: _general(str(of[key])) for key in kept if key in of} for name, of in state.items()}


def _summary(found):
    status = found["status"]
    main = status.get("containerStatuses", [{}])[0]
    return {
        "phase": " ".join(filter(None, (status["phase"], status.get("reason"), status.get("message")))),
        "terminating": "deletionTimestamp" in found["metadata"],
        "conditions": {each["type"]: [each["status"], each.get("reason")] for each in status.get("conditions", ())},
        "state": _state(main.get("state", {})),
        "last": _state(main.get("lastState", {})),
        "flags": [main.get("started"), main.get("ready"), bool(main.get("restartCount"))],
    }


@case
def pull_error(story):
    story.start({"pull_error": "not found"}, {}, {"image": "127.0.0.1:1/missing:1"})
    story.until_waiting("ErrImagePull")
    story.until_waiting("ImagePullBackOff")
    return story.ending_with("BackOff")


@case
def never_pulled(story):
    story.start({"pull_error": "not found"}, {}, {"image": "absent:1", "imagePullPolicy": "Never"})
    story.until_waiting("ErrImageNeverPull")
    return story.ending_with("Failed")


@case
def slow_start(story):
    story.start({"starts_in": 4}, {"command": FOREVER, "lifecycle": {"postStart": {"sleep": {"seconds": 4}}}})
    story.until_waiting("ContainerCreating")
    story.until_ready()
    return story.ending_with("Started")


def _stops_slowly(story, seconds, grace, phase):
    command = ["sh", "-c", f"trap 'sleep {seconds}; exit 0' TERM; touch /up; sleep 9999 & wait"]
    has_trap = {"exec": {"command": ["sh", "-c", "until [ -e /up ]; do sleep 0.1; done"]}}
    real = {"command": command, "lifecycle": {"postStart": has_trap}}
    story.start({"stops_in": seconds}, real, terminationGracePeriodSeconds=grace)
    story.until_ready()
    story.cluster.delete("pod", story.name)
    story.until(lambda _, found: found["metadata"]["deletionTimestamp"])
    story.until_phase(phase)
    return story.ending_with("Killing")


@case
def slow_stop(story):
    return _stops_slowly(story, 3, 60, "Succeeded")


@case
def killed(story):
    return _stops_slowly(story, 999, 3, "Failed")


@case
def crash_loop(story):
    story.start({"exits": 1}, {"command": ["false"]})
    story.until_waiting("CrashLoopBackOff")
    return story.ending_with("BackOff")


@case
def fails_later(story):
    story.start({"exits": 3, "runs_for": 5}, {"command": ["sh", "-c", "sleep 5; exit 3"]}, restartPolicy="Never")
    story.until_ready()
    story.until_phase("Failed")
    return story.ending_with("Started")


@case
def completes(story):
    story.start({"runs_for": 1}, {"command": ["sleep", "1"]}, restartPolicy="OnFailure")
    story.until_phase("Succeeded")
    return story.ending_with("Started")


@case
def invalid_name(story):
    story.start({}, {}, {"image": "Not:a:name"})
    story.until_waiting("InvalidImageName")
    return story.ending_with("Failed")


@case
def root_forbidden(story):
    story.start({}, {"command": FOREVER}, securityContext={"runAsNonRoot": True, "runAsUser": 0})
    story.until_waiting("CreateContainerConfigError")
    return story.ending_with("Failed")


@case
def unsafe_sysctl(story):
    story.start({}, {}, securityContext={"sysctls": [{"name": "kernel.msgmax", "value": "1"}]})
    story.until_phase("Failed")
    return story.ending_with("SysctlForbidden")


def play(cluster, *, is_real):
    return {name: each(Story(cluster, name, is_real)) for name, each in CASES.items()}


def _main():
    from wherry.kubelet.images import archives

    layer = archives.busybox_layer(archives.static_program("busybox"))
    with Cluster(runtime="containerd") as cluster, tempfile.TemporaryDirectory() as folder:
        for name in CASES:
            archive = Path(folder, f"{name}.tar")
            archive.write_bytes(
                archives.image_archive(f"docker.io/library/{Story(cluster, name, True).image}", [layer])
            )
            cluster.load_image(archive)
        print(json.dumps(play(cluster, is_real=True)))


if __name__ == "__main__":
    _main()
