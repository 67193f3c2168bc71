"""The rules for the spec of a Job, whether it stands alone or in a CronJob."""

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.types import batch
from wherry.api.types.batch import JobSpec
from wherry.kinds.batch.job import indexes
from wherry.kinds.defaulting import defaults_for, each
from wherry.kinds.podspec import defaults, validation
from wherry.kinds.rules import Causes, at_most, non_negative, one_of, repeats, required_choice, required_text, text
from wherry.kinds.workloads import not_negative

_MOST_RULES, _MOST_PATTERNS, _MOST_EXIT_CODES = 20, 20, 255
_MOST_INDEXES, _MOST_INDEXES_OF_HUGE_JOB = 100_000, 10_000
_LONGEST_INDEXES, _LONGEST_MANAGER = 64 * 1024, 63

_default_rule = defaults_for(
    batch.PodFailurePolicyRule,
    on_pod_conditions=each(defaults_for(batch.PodFailurePolicyOnPodConditionsPattern, status="True")),
)
default_parts = defaults_for(
    JobSpec,
    template=defaults.template,
    pod_failure_policy=defaults_for(batch.PodFailurePolicy, rules=each(_default_rule)),
)


def is_indexed(spec: JobSpec) -> bool:
    return spec.completion_mode == "Indexed"


def _exit_codes(codes: batch.PodFailurePolicyOnExitCodesRequirement, spec: JobSpec, at: FieldPath) -> Causes:
    yield from required_choice(codes.operator, ("In", "NotIn"), at / "operator")
    pod = spec.template.spec
    if codes.container_name not in (None, *(container.name for container in (*pod.containers, *pod.init_containers))):
        yield (at / "containerName").invalid("must name a container of the template", codes.container_name)
    values, at = codes.values, at / "values"
    if not values or list(values) != sorted(values):
        yield at.invalid("must be one or more exit codes, in rising order", values)
    yield from at_most(values, _MOST_EXIT_CODES, at)
    for index, value in enumerate(values):
        if value == 0 and codes.operator == "In":
            yield at[index].invalid("0 is success, and cannot be used with In", value)
    for index, repeated in repeats(values):
        yield at[index].duplicate(repeated)


def _failure_rule(rule: batch.PodFailurePolicyRule, spec: JobSpec, at: FieldPath) -> Causes:
    yield from required_choice(rule.action, ("Count", "FailIndex", "FailJob", "Ignore"), at / "action")
    if rule.action == "FailIndex" and spec.backoff_limit_per_index is None:
        yield (at / "action").invalid("needs backoffLimitPerIndex", rule.action)
    if rule.on_exit_codes:
        yield from _exit_codes(rule.on_exit_codes, spec, at / "onExitCodes")
    yield from at_most(rule.on_pod_conditions, _MOST_PATTERNS, at / "onPodConditions")
    for index, pattern in enumerate(rule.on_pod_conditions):
        here = (at / "onPodConditions")[index]
        yield from text(pattern.type, names.qualified_name, here / "type")
        yield from required_choice(pattern.status, ("False", "True", "Unknown"), here / "status")
    if bool(rule.on_exit_codes) == bool(rule.on_pod_conditions):
        yield at.invalid("set exactly one of onExitCodes and onPodConditions")


def _success_rule(rule: batch.SuccessPolicyRule, completions: int, at: FieldPath) -> Causes:
    count, most = rule.succeeded_count, completions
    if count is None and rule.succeeded_indexes is None:
        yield at.required("set succeededCount, succeededIndexes or both")
    if rule.succeeded_indexes is not None:
        if len(rule.succeeded_indexes) > _LONGEST_INDEXES:
            yield (at / "succeededIndexes").too_long(_LONGEST_INDEXES)
        try:
            most = sum(map(len, indexes.parse(rule.succeeded_indexes, completions)))
        except ValueError as error:
            most = 0
            yield (at / "succeededIndexes").invalid(str(error), rule.succeeded_indexes)
    yield from non_negative(count, at / "succeededCount")
    if count is not None and count > most:
        yield (at / "succeededCount").invalid(f"must be no more than the {most} indexes that can succeed", count)


def _policies(spec: JobSpec, at: FieldPath) -> Causes:
    if failure := spec.pod_failure_policy:
        yield from at_most(failure.rules, _MOST_RULES, at / "podFailurePolicy.rules")
        for index, rule in enumerate(failure.rules):
            yield from _failure_rule(rule, spec, (at / "podFailurePolicy.rules")[index])
    replacements = ("Failed",) if failure else ("Failed", "TerminatingOrFailed")
    yield from one_of(spec.pod_replacement_policy, replacements, at / "podReplacementPolicy")
    if spec.success_policy and not is_indexed(spec):
        yield (at / "successPolicy").invalid("needs the completionMode Indexed")
    elif success := spec.success_policy:
        if not success.rules:
            yield (at / "successPolicy.rules").required("needs at least one rule")
        yield from at_most(success.rules, _MOST_RULES, at / "successPolicy.rules")
        for index, success_rule in enumerate(success.rules):
            yield from _success_rule(success_rule, spec.completions or 0, (at / "successPolicy.rules")[index])


def _indexes(spec: JobSpec, at: FieldPath) -> Causes:
    per_index, most_failed = spec.backoff_limit_per_index, spec.max_failed_indexes
    if most_failed is not None and per_index is None:
        yield (at / "backoffLimitPerIndex").required("maxFailedIndexes needs it")
    if spec.completion_mode in (None, "NonIndexed"):
        for field, value in (("backoffLimitPerIndex", per_index), ("maxFailedIndexes", most_failed)):
            if value is not None:
                yield (at / field).invalid("needs the completionMode Indexed", value)
    if not is_indexed(spec):
        return
    if spec.completions is None:
        yield (at / "completions").required("an Indexed Job needs it")
    elif most_failed is not None and most_failed > spec.completions:
        yield (at / "maxFailedIndexes").invalid("must be no more than completions", most_failed)
    is_huge = (spec.completions or 0) > _MOST_INDEXES and per_index is not None
    if is_huge and most_failed is None:
        yield (at / "maxFailedIndexes").required(f"is needed above {_MOST_INDEXES} completions")
    most = _MOST_INDEXES_OF_HUGE_JOB if is_huge else _MOST_INDEXES
    for field, value in (("parallelism", spec.parallelism), ("maxFailedIndexes", most_failed)):
        if value is not None and value > most:
            yield (at / field).invalid(f"must be no more than {most} in this Indexed Job", value)


def _restart_policy(spec: JobSpec, at: FieldPath) -> Causes:
    policy = spec.template.spec.restart_policy
    if policy == "Always":
        yield at.required('a Job\'s pods must end: valid values: "OnFailure", "Never"')
    elif policy == "OnFailure" and spec.pod_failure_policy:
        yield at.invalid("must be Never beside a podFailurePolicy", policy)
    else:
        yield from one_of(policy, ("OnFailure", "Never"), at)


def validate(spec: JobSpec, at: FieldPath) -> Causes:
    yield from not_negative(spec, at, "parallelism", "completions", "activeDeadlineSeconds", "ttlSecondsAfterFinished")
    yield from not_negative(spec, at, "backoffLimit", "backoffLimitPerIndex", "maxFailedIndexes")
    if spec.managed_by is not None:
        yield from required_text(spec.managed_by, names.domain_prefixed_path, at / "managedBy")
        if len(spec.managed_by.encode()) > _LONGEST_MANAGER:
            yield (at / "managedBy").too_long(_LONGEST_MANAGER)
    yield from one_of(spec.completion_mode, ("NonIndexed", "Indexed"), at / "completionMode")
    yield from _indexes(spec, at)
    yield from _policies(spec, at)
    yield from validation.template(spec.template, at / "template")
    yield from _restart_policy(spec, at / "template.spec.restartPolicy")
