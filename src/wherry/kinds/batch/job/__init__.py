"""Job: pods that run until enough of them have succeeded."""

from collections.abc import Callable
from datetime import datetime
from functools import partial

from wherry.api import names, selectors
from wherry.api.level import ApiLevel
from wherry.api.types.batch import Job, JobSpec
from wherry.api.types.core import Container, PodSpec, PodTemplateSpec, ResourceRequirements
from wherry.api.types.meta import LabelSelector
from wherry.frozen import replace
from wherry.kinds import metadata, workloads
from wherry.kinds.batch.job import spec as job_spec
from wherry.kinds.batch.job import status
from wherry.kinds.columns import AGE, duration
from wherry.kinds.core.pod.validation import without_node_choice
from wherry.kinds.defaulting import changed, compose, defaults_for
from wherry.kinds.kind import Column, Kind, RequestContext
from wherry.kinds.rules import Causes, differing_fields, unchanged
from wherry.kinds.status import STATUS, clear_status, defaulted_status_subresource, keep_status, spec_of
from wherry.kinds.workloads import SPEC, TEMPLATE

_PREFIX = "batch.kubernetes.io/"
_IMMUTABLE = ("selector", "completionMode", "podFailurePolicy", "backoffLimitPerIndex", "managedBy", "successPolicy")


def _dependent_defaults(spec: JobSpec) -> JobSpec:
    if spec.completions is None and spec.parallelism is None:
        spec = spec.replace(completions=1)
    if spec.backoff_limit is None:
        spec = spec.replace(backoff_limit=6 if spec.backoff_limit_per_index is None else 2**31 - 1)
    if spec.pod_replacement_policy is None:
        spec = spec.replace(pod_replacement_policy="Failed" if spec.pod_failure_policy else "TerminatingOrFailed")
    return spec


_default_spec = compose(
    _dependent_defaults,
    defaults_for(JobSpec, parallelism=1, completion_mode="NonIndexed", suspend=False, manual_selector=False),
    job_spec.default_parts,
)


def default(job: Job) -> Job:
    meta = changed(job.metadata, labels=job.metadata.labels or job.spec.template.metadata.labels)
    return changed(job, metadata=meta, spec=_default_spec(job.spec))


def _own_labels(job: Job) -> dict[str, str]:
    values = {"job-name": job.metadata.name, "controller-uid": job.metadata.uid}
    return {prefix + key: value for prefix in ("", _PREFIX) for key, value in values.items()}


def _with_selector(job: Job) -> Job:
    """Generate the selector and labels. A Job that took its labels from its template gets the new ones too."""
    template, selector = job.spec.template, job.spec.selector or LabelSelector()
    labels = _own_labels(job) | dict(template.metadata.labels)
    spec = job.spec.replace(
        selector=selector.replace(match_labels={f"{_PREFIX}controller-uid": job.metadata.uid, **selector.match_labels}),
        template=template.replace(metadata=template.metadata.replace(labels=labels)),
    )
    has_own = job.metadata.labels and job.metadata.labels is not template.metadata.labels
    is_refused = names.label_value(job.metadata.name)  # The template's labels report it once.
    return job.replace(spec=spec).with_metadata(labels=job.metadata.labels if has_own or is_refused else labels)


def prepare_create(job: Job, _: RequestContext) -> Job:
    job = clear_status(job)
    return job if job.spec.manual_selector else _with_selector(job)


def _generated_selector(job: Job, *, needs_prefixed: bool = True) -> Causes:
    if job.spec.manual_selector or job.spec.selector is None:
        return
    expected = _own_labels(job)
    labels = job.spec.template.metadata.labels
    at = TEMPLATE / "metadata.labels"
    expected = {key: value for key, value in expected.items() if needs_prefixed or not key.startswith(_PREFIX)}
    for key, value in expected.items():
        if key not in labels:
            yield at[key].required(f"must be '{value}'")
        elif labels[key] != value:
            yield at[key].invalid(f"must be '{value}'", labels[key])
    if not selectors.of(job.spec.selector).matches(expected) and not workloads.is_broken(job.spec.selector):
        yield (SPEC / "selector").invalid("`selector` not auto-generated: remove it, or set manualSelector")


def validate(job: Job) -> Causes:
    spec, name = job.spec, job.metadata.name
    yield from metadata.strict_finalizers(job)
    yield from job_spec.validate(spec, SPEC)
    if spec.selector is None:
        yield (SPEC / "selector").required()
    yield from metadata.label_selector(spec.selector, SPEC / "selector")
    yield from workloads.selects_template(spec.selector, spec.template)
    last = (spec.completions or 0) - 1
    if job_spec.is_indexed(spec) and last >= 0 and (problem := names.dns_label(f"{name}-{last}")):
        yield (metadata.METADATA / "name").invalid(f"the host name of its last pod, {name}-{last}, {problem}", name)


def _without_placement(template: PodTemplateSpec) -> PodTemplateSpec:
    spec = without_node_choice(template.spec).replace(tolerations=(), scheduling_gates=())
    return PodTemplateSpec(metadata=template.metadata.replace(labels={}, annotations={}), spec=spec)


def _without_resources(spec: PodSpec) -> PodSpec:
    def bare(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(container.replace(resources=ResourceRequirements()) for container in containers)

    return spec.replace(containers=bare(spec.containers), init_containers=bare(spec.init_containers))


def _template_changes(level: ApiLevel, template: PodTemplateSpec, old: Job) -> Causes:
    """Allow a Job that is suspended to change where its pods go, and what resources they ask for."""
    before = old.spec.template
    is_unstarted = bool(old.spec.suspend) and old.status.start_time is None
    has_stopped = old.spec.suspend and "Suspended" in status.true_conditions(old)
    is_at_rest = (is_unstarted or has_stopped) and not old.status.active
    if is_at_rest if level.has("MutableSchedulingDirectivesForSuspendedJobs") else is_unstarted:
        template, before = _without_placement(template), _without_placement(before)
    if is_at_rest and level.has("MutablePodResourcesForSuspendedJobs"):
        yield from unchanged(_without_resources(template.spec), _without_resources(before.spec), TEMPLATE / "spec")
    else:
        yield from unchanged(template, before, TEMPLATE)


def validate_update(level: ApiLevel, new: Job, old: Job) -> Causes:
    spec, differing = new.spec, differing_fields(new.spec, old.spec)
    yield from _generated_selector(
        new, needs_prefixed=_own_labels(old).keys() <= old.spec.template.metadata.labels.keys()
    )
    for field in filter(_IMMUTABLE.__contains__, differing):
        yield (SPEC / field).immutable()
    if "completions" in differing and not job_spec.is_indexed(spec):
        yield (SPEC / "completions").immutable(spec.completions)
    elif "completions" in differing and spec.completions not in (None, spec.parallelism):
        yield (SPEC / "completions").invalid("can only be modified in tandem with spec.parallelism", spec.completions)
    if "template" in differing:
        yield from _template_changes(level, spec.template, old)


def _status(job: Job) -> str:
    reached = status.true_conditions(job) | ({"Terminating"} if job.is_terminating else set())
    words = ("Complete", "Failed", "Terminating", "Suspended", "FailureTarget", "SuccessCriteriaMet")
    return next((word for word in words if word in reached), "Running")


def _completions(job: Job) -> str:
    spec, done = job.spec, job.status.succeeded
    if spec.completions is not None:
        return f"{done}/{spec.completions}"
    return f"{done}/1 of {spec.parallelism}" if (spec.parallelism or 0) > 1 else f"{done}/1"


def _duration(job: Job) -> Callable[[datetime], str]:
    start, end = job.status.start_time, job.status.completion_time
    return lambda now: duration(((end or now) - start).total_seconds()) if start else ""


_KIND = Kind(
    Job,
    categories=("all",),
    default=default,
    lacks_defaults=lambda job: job.metadata.labels == job.spec.template.metadata.labels == _own_labels(job),
    prepare_create=prepare_create,
    prepare_update=keep_status,
    generation=spec_of,
    validate=validate,
    validate_create=_generated_selector,
    warn=workloads.name_and_template_warnings,
    reset_fields=STATUS,
    subresources=(defaulted_status_subresource(status.validate, default),),
    default_propagation="Orphan",
    default_propagation_warning="the Job's pods stay behind: set propagationPolicy=Background to delete them too",
    columns=(
        Column("Status", _status),
        Column("Completions", _completions),
        Column("Duration", _duration),
        AGE,
        *workloads.container_columns(),
        workloads.SELECTOR,
    ),
    fields={"status.successful": lambda job: str(job.status.succeeded)},
)


def kind(level: ApiLevel) -> Kind[Job]:
    return replace(_KIND, validate_update=partial(validate_update, level))
