"""`Unknowns`: what the copy lacks, and whether that bears on the change."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set

from wherry.api.level import NEWEST
from wherry.api.pods import claim_names, device_claim_names, is_active
from wherry.api.requests import Request
from wherry.api.subjects import Subject
from wherry.api.types.apiextensions import CustomResourceDefinition
from wherry.api.types.autoscaling import HorizontalPodAutoscaler
from wherry.api.types.core import ConfigMap, Node, PersistentVolume, PersistentVolumeClaim, Pod, Secret
from wherry.api.types.objects import CustomObject, Key, resource_of
from wherry.assembly.control_plane import ControlPlane
from wherry.assembly.copies.control_plane import OWNERS_OF_PODS
from wherry.assembly.copies.placeholders import needs_of
from wherry.assembly.copies.provisioner import ASSUMED
from wherry.explain.text import listed
from wherry.kinds.builtin import STORED
from wherry.placement import localpath, volumes
from wherry.server.call import Call, Outcome
from wherry.snapshots.contents import Contents
from wherry.snapshots.newer_fields import Name
from wherry.store.entry import Entry
from wherry.whatif import source_flags
from wherry.whatif.findings import NotModelled
from wherry.whatif.observer import Observer
from wherry.whatif.workloads import TYPES, Workloads, is_built_in
from wherry.whatif.writes import Write, Writes

# Without these, no finding can be trusted.
ESSENTIAL = OWNERS_OF_PODS | {"pods", "namespaces", "services"}
# The resources that decide each sort of thing, by their plurals.
_ADMIT_WRITES = (
    *("resourcequotas", "limitranges", "mutatingwebhookconfigurations", "validatingwebhookconfigurations"),
    *("validatingadmissionpolicies", "validatingadmissionpolicybindings"),
    *("mutatingadmissionpolicies", "mutatingadmissionpolicybindings"),
)
_ADMIT_PODS = ("serviceaccounts", "priorityclasses", "runtimeclasses")
_STORAGE = ("persistentvolumes", "persistentvolumeclaims", "storageclasses", "csinodes", "csidrivers")
_DEVICES = ("resourceclaims", "resourceclaimtemplates", "resourceslices", "deviceclasses")
_ROUTINE = ("events", "leases", "endpoints", "endpointslices")  # No webhook's answer about these changes a finding.
_OWN_FINALIZERS = ("kubernetes", "orphan", "foregroundDeletion", "customresourcecleanup.apiextensions.k8s.io")
_OWN_FINALIZER_PREFIXES = ("kubernetes.io/", "batch.kubernetes.io/", "networking.k8s.io/", "resource.kubernetes.io/")
_AUTOSCALER_LABELS = ("karpenter.sh/nodepool", "cloud.google.com/gke-provisioning", "eks.amazonaws.com/compute-type")
_DEFAULT_SCHEDULER = "default-scheduler"
_BUILT_IN_GROUPS = {resource.group for resource in STORED}


class Unknowns:
    """Make it before the change, as it follows the requests."""

    def __init__(
        self,
        plane: ControlPlane,
        contents: Contents,
        newer_fields: Mapping[str, Set[Name]],
        workloads: Workloads,
        observer: Observer,
    ) -> None:
        self._lister, self._contents, self._newer_fields = plane.server.registry, contents, newer_fields
        self._workloads, self._observer = workloads, observer
        self._skipped: dict[str, dict[str, None]] = {}  # What each webhook would have been asked about.
        self._custom_changes: dict[str, None] = {}
        self._deleted: dict[str, tuple[Request, Key]] = {}  # By UID.
        self._first_images = _images(self._lister.peek_all(Pod))
        reads_all = {"secrets", "configmaps"}.isdisjoint(contents.unread)
        self._first_needs = set() if reads_all else _needs(self._lister.peek_all(Pod))
        plane.server.outbound.on_skipped.append(self._note_skipped)
        plane.server.on_write.append(self._note_write)

    def _note_skipped(self, webhook: str, call: Call | None) -> None:
        if not call:
            self._skipped.setdefault(webhook, {})["another version"] = None
        elif call.request.resource.plural not in _ROUTINE and call.request.subresource != "status":
            self._skipped.setdefault(webhook, {})[self._about(call.request)] = None

    def _about(self, request: Request) -> str:
        """Name a request's object, and a pod by its workload, as that is the same in every copy."""
        name = request.name or (request.body.metadata.name if request.body else "")
        subject = Subject(request.resource.kind, request.namespace, name)
        if request.resource.type is not Pod:
            return str(subject)
        pod = request.body if isinstance(request.body, Pod) else self._lister.peek(Pod, name, request.namespace)
        workload = self._workloads.of(pod.with_metadata(namespace=request.namespace)) if pod else subject
        return str(subject) if workload.kind == "Pod" else f"the pods of {workload}"

    def _note_write(self, call: Call, outcome: Outcome) -> None:
        request = call.request
        if request.resource.type is CustomObject:
            self._custom_changes[self._about(request)] = None
        if isinstance(outcome.reply, Entry) and outcome.reply.object.is_terminating:
            self._deleted[outcome.reply.object.metadata.uid] = request, outcome.reply.object.key

    def _touched_pods(self) -> list[Pod]:
        observer = self._observer
        stopped = [stop.pod for stops in observer.stops.values() for stop in stops.values()]
        return [*stopped, *self._new_pods()]

    def _new_pods(self) -> list[Pod]:
        return [pod for pods in self._observer.new_pods.values() for pod in pods.values()]

    def undecided(self) -> dict[Subject, NotModelled]:
        """Return the workloads whose fate is up to a program that is not running."""
        found = {}
        for pod in self._touched_pods():
            workload, owner = self._workloads.of(pod), pod.controlled_by
            if owner and not is_built_in(owner) and owner.kind != "Node":
                text = f"The operator of {owner.kind} {owner.name} is not running, and {workload} is up to it."
                found[workload] = NotModelled("Operator", text, True)
            elif not pod.spec.node_name and pod.spec.scheduler_name != _DEFAULT_SCHEDULER:
                text = f"The scheduler {pod.spec.scheduler_name} is not running, and would place {workload}."
                found[workload] = NotModelled("Scheduler", text, True)
            elif not pod.spec.node_name and pod.spec.scheduling_gates:
                gate = pod.spec.scheduling_gates[0].name
                text = f"Whatever lifts the scheduling gate {gate} of {workload} is not running."
                found[workload] = NotModelled("Scheduler", text, True)
        return found

    def excuses(self, write: Write) -> NotModelled | None:
        """Return why the copy's answer to a request says nothing of the source's, if that is so."""
        if write.refusal and isinstance(write.before, Secret) and write.before.immutable:
            return NotModelled("Secret", f"{write.subject} is immutable, and the copy does not know its values.", True)
        is_unknown = write.refusal and (write.refusal.code == 404 or "is not a field of" in write.refusal.message)
        if is_unknown and self._contents.version != self._contents.level.version and self._contents.level == NEWEST:
            text = f"{write.subject} is refused here, but may be valid at {self._contents.version}: {write.refusal}."
            return NotModelled("Version", text, True)
        return None

    def held_by_operators(self) -> dict[Subject, str]:
        """Return the objects whose deletion waits for another program's finalizer."""
        found = {}
        for uid, (request, key) in self._deleted.items():
            storage = self._lister.find(request.resource.group, request.resource.version, request.resource.plural)
            entry = storage.collection.get(*key) if storage else None
            obj = entry.object if entry and entry.object.metadata.uid == uid else None
            for name in obj.metadata.finalizers if obj else ():
                if name not in _OWN_FINALIZERS and not name.startswith(_OWN_FINALIZER_PREFIXES):
                    found[Subject(request.resource.kind, *key)] = name
        return found

    def gaps(self, writes: Writes, *, has_drained: bool) -> list[NotModelled]:
        found = [
            *self._unread(writes, has_drained=has_drained),
            *self._webhooks(writes.done),
            *self.undecided().values(),
            *filter(None, map(self.excuses, writes.done)),
            *self._operators(writes.done),
            *self._flags(writes.done),
            *self._images(),
            *self._provisioners(),
            *self._autoscalers(writes.done),
            *self._versions(writes.done),
        ]
        return list(dict.fromkeys(found))

    def _unread(self, writes: Writes, *, has_drained: bool) -> Iterator[NotModelled]:
        touched, new = self._touched_pods(), self._new_pods()
        deletes = any(write.verb == "delete" for write in writes.done)
        deciding = {
            *(_ADMIT_WRITES if writes.done or new else ()),
            *(_ADMIT_PODS if writes.done or touched else ()),
            *(["poddisruptionbudgets"] if has_drained else ()),
            *(_STORAGE if deletes or any(map(claim_names, touched)) else ()),
            *(_DEVICES if any(map(device_claim_names, touched)) else ()),
            *(resource for resource, *_ in _needs(new) - self._first_needs),
        }
        named = {name for _, name in writes.to_unread}
        # A namespace takes objects of every kind with it.
        has_emptied = any(write.verb == "delete" and write.subject.kind == "Namespace" for write in writes.done)
        for name, unread in self._contents.unread.items():
            is_built_in_kind = bool(unread.kind) and name.partition(".")[2] in _BUILT_IN_GROUPS
            decides = name.partition(".")[0] in deciding if is_built_in_kind else has_emptied and bool(unread.kind)
            what = f"The resource {name}" if unread.kind else f"The API group {name}"
            text = f"{what} is not in the copy: {unread.why}."
            yield NotModelled("Unread", text, name in ESSENTIAL or name in named or decides)

    def _webhooks(self, writes: Sequence[Write]) -> Iterator[NotModelled]:
        # A CronJob's pods meet a webhook in a copy that is left alone too. That must not excuse a change to them.
        changed = {f"the pods of {write.subject}" for write in writes}
        for webhook, subjects in self._skipped.items():
            for subject in subjects:
                about = f"{subject} as changed" if subject in changed else subject
                yield NotModelled("Webhook", f"The webhook {webhook} would have been called for {about}.", True)

    def _operators(self, writes: Sequence[Write]) -> Iterator[NotModelled]:
        for custom in self._custom_changes:
            yield NotModelled("Operator", f"No operator is running that would act on {custom}.", True)
        for write in writes:
            owner = write.before and write.before.controlled_by
            if owner and owner.api_version.rpartition("/")[0] not in _BUILT_IN_GROUPS:
                text = f"The operator of {owner.kind} {owner.name} is not running, and controls {write.subject}."
                yield NotModelled("Operator", text, True)
        for subject, finalizer in self.held_by_operators().items():
            yield NotModelled(
                "Operator", f"Whatever removes the finalizer {finalizer} of {subject} is not running.", True
            )
        definitions = self._lister.peek_all(CustomResourceDefinition)
        if groups := sorted(
            {each.spec.group for each in definitions if self._contents.objects.get(each.metadata.name)}
        ):
            yield NotModelled("Operator", f"The operators of {listed(groups)} are not running.")

    def _flags(self, writes: Sequence[Write]) -> Iterator[NotModelled]:
        pods = list(self._lister.peek_all(Pod, "kube-system"))
        placed = sorted(map(str, self._observer.new_pods))
        admitted = sorted({*placed, *(str(write.subject) for write in writes)})
        if differences := source_flags.admission_differences(pods):
            text = f"The source's admission has {listed(differences)}, unlike the copy's"
            decides = f", and would judge {listed(admitted, 3)}" if admitted else ""
            yield NotModelled("Admission", f"{text}{decides}.", bool(admitted))
        if source_flags.has_scheduler_config(pods):
            text = "The source's scheduler has a configuration file, unlike the copy's"
            decides = f", and would place {listed(placed, 3)}" if placed else ""
            yield NotModelled("Scheduler", f"{text}{decides}.", bool(placed))

    def _images(self) -> Iterator[NotModelled]:
        if images := sorted(_images(self._new_pods()) - self._first_images):
            yield NotModelled("Image", f"No pod of the source has {listed(images, 3)}. Each is taken to start.")

    def _provisioners(self) -> Iterator[NotModelled]:
        made = {
            each.metadata.name
            for each in self._lister.peek_all(PersistentVolume)
            if ASSUMED in each.metadata.annotations
        }
        for claim in self._lister.peek_all(PersistentVolumeClaim):
            provisioner = claim.metadata.annotations.get(volumes.PROVISIONER, "")
            if claim.spec.volume_name in made and provisioner != localpath.PROVISIONER:
                text = f"The provisioner {provisioner} is not running. It is taken to serve {Subject.of(claim)}."
                yield NotModelled("Provisioner", text, True)
            elif provisioner and not claim.spec.volume_name:
                text = f"The provisioner {provisioner} is not running, and {Subject.of(claim)} waits for it."
                yield NotModelled("Provisioner", text, True)

    def _autoscalers(self, writes: Sequence[Write]) -> Iterator[NotModelled]:
        nodes = self._lister.peek_all(Node)
        is_pending = any(is_active(pod) and not pod.spec.node_name for pod in self._new_pods())
        has_status = self._lister.peek(ConfigMap, "cluster-autoscaler-status", "kube-system")
        has_pod = any("cluster-autoscaler" in pod.metadata.name for pod in self._lister.peek_all(Pod, "kube-system"))
        if (
            has_status
            or has_pod
            or any(label in node.metadata.labels for node in nodes for label in _AUTOSCALER_LABELS)
        ):
            yield NotModelled("Autoscaler", "The cluster's autoscaler is not running, so no node is added.", is_pending)
        elif self._observer.lost and any(
            node.spec.provider_id.startswith(("aws:", "gce:", "azure:")) for node in nodes
        ):
            yield NotModelled("Autoscaler", "The cloud, which might replace a lost node, is not asked.", is_pending)
        changed = {write.subject for write in writes} | self._observer.new_pods.keys()
        for autoscaler in self._lister.peek_all(HorizontalPodAutoscaler):
            target = autoscaler.spec.scale_target_ref
            if {Subject(target.kind, autoscaler.metadata.namespace, target.name), Subject.of(autoscaler)} & changed:
                text = f"{Subject.of(autoscaler)} has no metrics, and only keeps the replicas within its bounds."
                yield NotModelled("Metrics", text)

    def _versions(self, writes: Sequence[Write]) -> Iterator[NotModelled]:
        contents = self._contents
        if contents.version != contents.level.version:
            text = f"The source is at Kubernetes {contents.version}, and the copy behaves as {contents.level.version}."
            yield NotModelled("Version", text)
        pods = self._touched_pods()
        touched = {*(write.subject for write in writes), *map(self._workloads.of, pods), *map(Subject.of, pods)}
        near = {"", *(subject.namespace for subject in touched)}
        for path, names in self._newer_fields.items():
            subjects = [Subject(*name) for name in sorted(names)]
            # A workload or a Service matters only if it is touched. Anything else may decide for those around it.
            deciding = (each for each in subjects if each.kind not in (*TYPES, "Service") and each.namespace in near)
            affected = [] if path.startswith("status.") else [*touched.intersection(subjects), *deciding]
            text = f"wherry does not know the field {path} of {listed(map(str, sorted({*affected}) or subjects), 3)}."
            yield NotModelled("Version", text, bool(affected))


def _images(pods: Iterable[Pod]) -> set[str]:
    return {container.image for pod in pods for container in (*pod.spec.init_containers, *pod.spec.containers)}


def _needs(pods: Iterable[Pod]) -> set[tuple[str, ...]]:
    return {
        (resource_of(need.type).name, pod.metadata.namespace, need.name, *need.keys)
        for pod in pods
        for need in needs_of(pod)
    }
