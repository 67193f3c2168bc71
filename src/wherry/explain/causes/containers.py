"""Explains why a container does not start, does not stay up, or is not ready."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from wherry.api.pods import has_finished, is_sidecar
from wherry.api.types.core import Container, ContainerStateTerminated, ContainerStatus, Event, Pod, Probe, Secret
from wherry.explain.causes import references
from wherry.explain.explanation import Explanation, trouble
from wherry.explain.inquiry import Inquiry, quoted
from wherry.explain.text import counted, elapsed, joined, sentence

_LOG_LINES = 5
_LONGEST_LINE = 300
_STEADY = timedelta(minutes=10)  # A run this long resets the back-off.
_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "RegistryUnavailable", "ImageInspectError")
_PULL_REMEDIES = (
    (
        "unauthorized|denied|forbidden|authoriz|credential|40[13] ",
        "Check the image's name. If it is private, give the pod an imagePullSecret for its registry",
    ),
    ("x509|certificate|HTTP response to HTTPS", "Make the node trust the registry's certificate"),
    ("no such host|dial tcp|timeout|connection refused", "Check the registry's name, and that the node can reach it"),
    ("", "Check the image's name and tag, and that it has been pushed"),
)
_WAITING_REMEDIES = {
    "InvalidImageName": "Correct the image's name",
    "ErrImageNeverPull": "Load the image onto the node, or change imagePullPolicy from Never",
    "CreateContainerConfigError": "Provide what the message names, or correct the container's settings",
    "RunContainerError": "Check the container's command, mounts and user against its image",
    "CreateContainerError": "Check the container's command, mounts and user against its image",
}
_EXIT_CODES = {
    126: "its command cannot be executed",
    127: "its command was not found",
    137: "killed by SIGKILL",
    139: "a segmentation fault",
    143: "stopped by SIGTERM",
}


@dataclass(frozen=True)
class PodContainer:
    pod: Pod
    spec: Container
    status: ContainerStatus
    is_init: bool

    def __str__(self) -> str:
        return f"{'init ' if self.is_init else ''}container {self.spec.name}"

    @property
    def runs_once(self) -> bool:
        return self.is_init and not is_sidecar(self.spec)

    def is_flapping(self, now: datetime) -> bool:
        """Return whether the container keeps restarting, and has yet to run for longer than it did last time."""
        running, last = self.status.state.running, self.status.last_state.terminated
        if self.status.restart_count < 2 or not (running and last and last.started_at and last.finished_at):
            return False
        return now - (running.started_at or now) < last.finished_at - last.started_at < _STEADY


def pod_containers(pod: Pod) -> Iterator[PodContainer]:
    for specs, statuses, is_init in (
        (pod.spec.init_containers, pod.status.init_container_statuses, True),
        (pod.spec.containers, pod.status.container_statuses, False),
    ):
        by_name = {status.name: status for status in statuses}
        yield from (PodContainer(pod, spec, by_name[spec.name], is_init) for spec in specs if spec.name in by_name)


async def examine(inquiry: Inquiry, container: PodContainer) -> Explanation | None:
    """Return what is wrong with a container, or None if it is healthy or only waits for its turn."""
    pod, status = container.pod, container.status
    waiting, ended, last = status.state.waiting, status.state.terminated, status.last_state.terminated
    if waiting and waiting.reason in _PULL_FAILURES:
        return await _pull_failure(inquiry, container, waiting.reason, waiting.message)
    if waiting and waiting.reason not in ("", "ContainerCreating", "PodInitializing", "CrashLoopBackOff"):
        state = joined(f"cannot start {container} ({waiting.reason})", waiting.message)
        remedy = _WAITING_REMEDIES.get(waiting.reason, "Mend what the message names")
        return trouble(pod, waiting.reason, state, remedy, causes=await references.unmet(inquiry, pod))
    if ended:
        may_end = container.runs_once or pod.spec.restart_policy != "Always" or has_finished(pod)
        is_fine = (may_end and not ended.exit_code) or ended.reason == "ContainerStatusUnknown"
        return None if is_fine else await _crash(inquiry, container, ended)
    if (waiting and waiting.reason == "CrashLoopBackOff") or container.is_flapping(inquiry.now):
        return await _crash(inquiry, container, last or ContainerStateTerminated(exit_code=1))
    if status.state.running and not status.ready:
        return await _unready(inquiry, container)
    return None


async def _events(inquiry: Inquiry, container: PodContainer, *reasons: str) -> Sequence[Event]:
    events = await inquiry.warnings(container.pod, *reasons)
    own = f"{{{container.spec.name}}}"
    return [each for each in events if (path := each.involved_object.field_path).endswith(own) or not path]


async def _pull_failure(inquiry: Inquiry, container: PodContainer, reason: str, message: str) -> Explanation:
    pod = container.pod
    said = [
        message,
        *quoted(each for each in await _events(inquiry, container, "Failed") if each.message not in message),
    ]
    remedy = next(text for signs, text in _PULL_REMEDIES if re.search(signs, " ".join(said), re.IGNORECASE))
    advice = "Create this image pull secret, or correct its name"
    causes = [await inquiry.absence(Secret, each.name, pod.key[0], advice) for each in pod.spec.image_pull_secrets]
    state = f"cannot pull the image {container.spec.image} for {container} ({reason})"
    return trouble(pod, reason, state, remedy, said, causes)


async def _crash(inquiry: Inquiry, container: PodContainer, end: ContainerStateTerminated) -> Explanation:
    pod, spec, status = container.pod, container.spec, container.status
    is_looping = bool(status.state.waiting or status.restart_count) and not has_finished(pod)
    loop = f" (CrashLoopBackOff, {counted(status.restart_count, 'restart')})" if is_looping else ""
    details = await _final_output(inquiry, container, end)
    if end.reason == "OOMKilled":
        limit = spec.resources.limits.get("memory")
        bound = f"at its memory limit of {limit}" if limit else "when its node ran out of memory"
        remedy = f"{'Raise resources.limits' if limit else 'Set resources.requests'}.memory, or make it use less"
        return trouble(
            pod, "OOMKilled", f"runs out of memory: {container} was OOMKilled {bound}{loop}", remedy, details
        )
    for event in await _events(inquiry, container, "Unhealthy", "FailedPostStartHook"):
        if event.reason == "FailedPostStartHook":
            state = f"does not stay up: {container} is killed, because its postStart hook fails{loop}"
            return trouble(pod, event.reason, state, "Mend the hook, or remove it", [event.message, *details])
        for name, probe in (("Liveness", spec.liveness_probe), ("Startup", spec.startup_probe)):
            if event.message.startswith(name) and end.exit_code in (0, 2, 137, 143):
                which = f"{name.lower()} probe{_probe_target(probe)}"
                state = f"does not stay up: {container} is killed, because its {which} fails{loop}"
                remedy = "Correct the probe, or give the program more time with failureThreshold or a startup probe"
                return trouble(pod, f"{name}ProbeFailed", state, remedy, [event.message, *details])
    meaning = _EXIT_CODES.get(end.exit_code) or ("" if end.reason in ("Error", "Completed") else end.reason)
    state = joined(
        "keeps crashing" if is_looping else "has failed", f"{container} ended with exit code {end.exit_code}", meaning
    )
    log = f"kubectl logs -n {pod.key[0]} {pod.key[1]} -c {spec.name}"
    if status.state.running:
        log += " --previous"
    if not end.exit_code:
        remedy = "Its program ends, and restartPolicy Always starts it again. Keep it running, or make it a Job"
    elif end.exit_code in (126, 127) or end.reason in ("StartError", "ContainerCannotRun"):
        remedy = "Check the container's command against its image"
    else:
        remedy = f"Mend what the program complains of: `{log}`"
    return trouble(pod, "CrashLoopBackOff" if is_looping else "ContainerFailed", state + loop, remedy, details)


async def _final_output(inquiry: Inquiry, container: PodContainer, end: ContainerStateTerminated) -> list[str]:
    log = await inquiry.log(container.pod, container.spec.name, previous=bool(container.status.state.running))
    texts = {"Message": end.message, "Log": log}
    for value in await references.secret_values(inquiry, container.pod) if log or end.message else ():
        texts = {source: text.replace(value, "(hidden)") for source, text in texts.items()}
    return [
        f"{source}: {line[:_LONGEST_LINE]}"
        for source, text in texts.items()
        for line in text.strip().splitlines()[-_LOG_LINES:]
    ]


async def _unready(inquiry: Inquiry, container: PodContainer) -> Explanation:
    pod, spec, running = container.pod, container.spec, container.status.state.running
    span = elapsed(running.started_at if running else None, inquiry.now)
    if container.runs_once:
        remedy = f"See what it waits for: `kubectl logs -n {pod.key[0]} {pod.key[1]} -c {spec.name}`"
        details = await _final_output(inquiry, container, ContainerStateTerminated())
        return trouble(pod, "Initializing", f"waits for {container}, which has run for {span}", remedy, details)
    is_starting = spec.startup_probe and not container.status.started
    name, probe = ("Startup", spec.startup_probe) if is_starting else ("Readiness", spec.readiness_probe)
    said = [sentence(each.message) for each in await _events(inquiry, container, "Unhealthy")]
    if not probe:
        state = f"is not ready: {container} has run for {span} without turning ready"
        return trouble(pod, "NotReady", state, "Read the container's log", said)
    which = f"{name.lower()} probe{_probe_target(probe)}"
    state = f"is not ready: {container} has run for {span}, and does not pass its {which}"
    if probe.initial_delay_seconds:
        said.append(f"The probe begins {counted(probe.initial_delay_seconds, 'second')} after the start.")
    remedy = "Check the probe's port, path or command against what the program serves, and read its log"
    return trouble(pod, f"{name}ProbeFailed", state, remedy, said)


def _probe_target(probe: Probe | None) -> str:
    if probe and probe.http_get:
        return f" (GET {probe.http_get.path} on port {probe.http_get.port})"
    if probe and probe.exec:
        return f" ({' '.join(probe.exec.command)[:80]})"
    target = probe and (probe.tcp_socket or probe.grpc)
    return f" (port {target.port})" if target else ""
