"""PodSecurity: refuses, warns of or records a pod that falls short of the standard on its namespace's labels."""

from collections.abc import Mapping
from operator import attrgetter

from wherry.api import errors
from wherry.api.causes import Path
from wherry.api.types.core import Namespace, Pod
from wherry.kinds.podspec.members import all_containers
from wherry.kinds.rules import Causes
from wherry.server.admission.chain import Attempt, Plugin
from wherry.server.admission.podsecurity.standards import LEVELS, VERSION, Standard, Subject
from wherry.server.api import ApiServer

_PREFIX = "pod-security.kubernetes.io/"
_MODES = ("enforce", "audit", "warn")
_MOST_PODS_CHECKED = 3000
_TEMPLATES = {
    "podtemplates": attrgetter("template"),
    "cronjobs.batch": attrgetter("spec.job_template.spec.template"),
    **dict.fromkeys(
        (
            *("replicationcontrollers", "jobs.batch"),
            *("daemonsets.apps", "deployments.apps", "replicasets.apps", "statefulsets.apps"),
        ),
        attrgetter("spec.template"),
    ),
}


def _label_causes(labels: Mapping[str, str]) -> Causes:
    at = Path("metadata.labels")
    for key in (_PREFIX + mode for mode in _MODES):
        if labels.get(key, LEVELS[0]) not in LEVELS:
            yield at[key].invalid(f"must be one of {', '.join(LEVELS)}", labels[key])
        if not VERSION.fullmatch(version := labels.get(f"{key}-version", "latest")):
            yield at[f"{key}-version"].invalid('must be "latest", or a version such as "v1.34"', version)


def _images(pod: Pod) -> list[tuple[str, str]]:
    return [(container.name, container.image) for container in all_containers(pod.spec)]


class PodSecurity(Plugin):
    name = "PodSecurity"
    operations = ("CREATE", "UPDATE")
    resources = ("namespaces", "pods", "pods/ephemeralcontainers", *_TEMPLATES)

    def __init__(self, server: ApiServer) -> None:
        self._catalog, self._settings = server.catalog, server.settings.pod_security

    def _standard(self, labels: Mapping[str, str], mode: str) -> Standard:
        """A label that cannot be read counts as the strictest."""
        level = labels.get(_PREFIX + mode, getattr(self._settings, mode))
        version = labels.get(f"{_PREFIX}{mode}-version", "latest")
        standard = Standard(
            level if level in LEVELS else LEVELS[-1], version if VERSION.fullmatch(version) else "latest"
        )
        if mode == "warn" and _PREFIX + mode not in labels and f"{_PREFIX}enforce" in labels:
            return max(standard, self._standard(labels, "enforce"), key=lambda each: LEVELS.index(each.level))
        return standard

    async def validate(self, attempt: Attempt) -> None:
        if attempt.resource == "namespaces":
            self._check_namespace(attempt)
        elif template_of := _TEMPLATES.get(attempt.resource):
            if template := template_of(attempt.object):
                self._check(attempt, template)
        elif not attempt.old or _images(attempt.object) != _images(attempt.old):
            self._check(attempt, attempt.object)

    def _is_exempt(self, namespace: str, subject: Subject) -> bool:
        settings = self._settings
        return namespace in settings.exempt_namespaces or subject.spec.runtime_class_name in settings.exempt_runtimes

    def _check(self, attempt: Attempt, subject: Subject) -> None:
        call, namespace = attempt.call, self._catalog.peek(Namespace, attempt.namespace)
        if call.user.name in self._settings.exempt_users or self._is_exempt(attempt.namespace, subject):
            return
        labels = namespace.metadata.labels if namespace else {}
        enforced, audited, warned = (self._standard(labels, mode) for mode in _MODES)
        if violations := audited.violations(subject):
            call.annotations[f"{_PREFIX}audit-violations"] = f'would violate PodSecurity "{audited}": {violations}'
        if isinstance(subject, Pod):
            call.annotations[f"{_PREFIX}enforce-policy"] = str(enforced)
            if violations := enforced.violations(subject):
                raise attempt.forbidden(f'violates PodSecurity "{enforced}": {violations}')
        if violations := warned.violations(subject):
            call.warnings.append(f'would violate PodSecurity "{warned}": {violations}')

    def _check_namespace(self, attempt: Attempt) -> None:
        labels, before = attempt.object.metadata.labels, attempt.old.metadata.labels if attempt.old else {}
        if (causes := list(_label_causes(labels))) and causes != list(_label_causes(before)):
            raise errors.invalid("", "Namespace", attempt.name, causes)
        standard = self._standard(labels, "enforce")
        if standard == self._standard(before, "enforce"):
            return
        offenders: dict[str, list[str]] = {}
        for pod in self._catalog.peek_all(Pod, attempt.name)[:_MOST_PODS_CHECKED] if attempt.old else ():
            if not self._is_exempt(attempt.name, pod) and (violations := standard.violations(pod)):
                offenders.setdefault(violations, []).append(pod.metadata.name)
        if offenders:
            attempt.call.warnings += [
                f'existing pods in namespace "{attempt.name}" violate the new PodSecurity enforce level "{standard}"',
                *(
                    f"{first}{f' (and {len(others)} more)' * bool(others)}: {violations}"
                    for violations, (first, *others) in offenders.items()
                ),
            ]
