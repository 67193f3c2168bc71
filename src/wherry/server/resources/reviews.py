"""The reviews: questions about identity and access, which are answered and not stored."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from wherry.api import errors, selectors
from wherry.api.causes import FieldPath
from wherry.api.requests import User
from wherry.api.types import authentication as authn
from wherry.api.types import authorization as authz
from wherry.api.types.meta import FieldSelectorRequirement, LabelSelector, LabelSelectorRequirement, ObjectMeta
from wherry.api.values import Time
from wherry.frozen import replace
from wherry.kinds import metadata
from wherry.kinds.rules import Causes
from wherry.server.api import ApiServer
from wherry.server.call import Call, Outcome
from wherry.server.chains.authentication import AuthenticationError
from wherry.server.chains.authorization import AccessAttributes
from wherry.server.registry import Action
from wherry.server.resources.actions import admitted, answer

AccessReview = authz.SubjectAccessReview | authz.LocalSubjectAccessReview | authz.SelfSubjectAccessReview
_SPEC = FieldPath("spec")


def install(server: ApiServer) -> None:
    for of, review in _REVIEWS.items():
        server.registry[of].actions[""] = Action(of, partial(_run, server, review))


async def _run(server: ApiServer, review: Any, call: Call) -> Outcome:
    asked = await admitted(server, call)
    meta = asked.metadata.replace(
        uid="", self_link="", creation_timestamp=None, deletion_timestamp=None, deletion_grace_period_seconds=None
    )
    return answer(await review(server, asked.replace(metadata=meta), call.user))


def user_info(user: User) -> authn.UserInfo:
    return authn.UserInfo(username=user.name, uid=user.uid, groups=user.groups, extra=user.extra)


async def _token(server: ApiServer, review: authn.TokenReview, _: User) -> authn.TokenReview:
    if not review.spec.token:
        raise errors.bad_request("a TokenReview needs spec.token")
    try:
        identity = await server.authenticator.identify(review.spec.token, review.spec.audiences)
    except AuthenticationError as rejection:
        return review.replace(status=authn.TokenReviewStatus(error=str(rejection)))
    status = authn.TokenReviewStatus(authenticated=True, user=user_info(identity.user), audiences=identity.audiences)
    return review.replace(status=status)


async def _whoami(server: ApiServer, review: authn.SelfSubjectReview, user: User) -> authn.SelfSubjectReview:
    meta = ObjectMeta(creation_timestamp=Time.of(server.clock.now()))
    return review.replace(metadata=meta, status=authn.SelfSubjectReviewStatus(user_info=user_info(user)))


async def _access(server: ApiServer, review: AccessReview, user: User) -> AccessReview:
    if causes := list(_causes(review)):
        raise errors.invalid("authorization.k8s.io", "", "", causes)
    spec = review.spec
    if isinstance(spec, authz.SubjectAccessReviewSpec):
        user = User(spec.user, spec.groups, spec.uid, spec.extra)
    access, ignored = _asked(spec.resource_attributes, spec.non_resource_attributes), []
    for attribute, field, parse in (
        ("fields", "fieldSelector", selectors.parse_fields),
        ("labels", "labelSelector", selectors.parse_labels),
    ):
        try:
            parse(getattr(access, attribute))
        except errors.ApiError:
            access = replace(access, **{attribute: ""})
            ignored.append(f"spec.resourceAttributes.{field} cannot be parsed, and was left out")
    selector = spec.resource_attributes and spec.resource_attributes.field_selector
    if selector and not all(map(_is_comparison, selector.requirements)):
        ignored.append("spec.resourceAttributes.fieldSelector takes only In and NotIn, with one value each")
    decision = await server.authorizer.decide(user, access)
    status = authz.SubjectAccessReviewStatus(
        allowed=decision.allowed, denied=decision.denied, reason=decision.reason, evaluation_error="; ".join(ignored)
    )
    return review.replace(status=status)


def _is_comparison(requirement: FieldSelectorRequirement) -> bool:
    return requirement.operator in ("In", "NotIn") and len(requirement.values) == 1


def _asked(resource: authz.ResourceAttributes | None, other: authz.NonResourceAttributes | None) -> AccessAttributes:
    if other or not resource:
        return AccessAttributes(other.verb if other else "", path=other.path if other else "")
    labels, fields = resource.label_selector, resource.field_selector
    terms = (
        f"{each.key}{'=' if each.operator == 'In' else '!='}{each.values[0]}"
        for each in (fields.requirements if fields else ())
        if _is_comparison(each) and not set(each.key + each.values[0]) & set(",=\\")
    )
    return AccessAttributes(
        resource.verb,
        resource.group,
        resource.version or "*",
        resource.resource,
        resource.subresource,
        resource.namespace,
        resource.name,
        labels=labels.raw_selector or selectors.spell(LabelSelector(match_expressions=labels.requirements))
        if labels
        else "",
        fields=fields.raw_selector or ",".join(terms) if fields else "",
    )


def _causes(review: AccessReview) -> Causes:
    spec, is_local = review.spec, isinstance(review, authz.LocalSubjectAccessReview)
    resource, other = spec.resource_attributes, spec.non_resource_attributes
    if resource and other:
        yield (_SPEC / "nonResourceAttributes").invalid("give this or resourceAttributes, not both")
    if not resource and not other:
        yield (_SPEC / "resourceAttributes").invalid("give this or nonResourceAttributes")
    if isinstance(spec, authz.SubjectAccessReviewSpec) and not (spec.user or spec.groups):
        yield (_SPEC / "user").invalid("name a user or a group", "")
    if review.metadata.replace(managed_fields=(), namespace="") != ObjectMeta():
        yield FieldPath("metadata").invalid("must be empty: a review is not stored")
    if is_local and resource and resource.namespace != review.metadata.namespace:
        yield (_SPEC / "resourceAttributes.namespace").invalid("must be the review's own", resource.namespace)
    if is_local and other:
        yield (_SPEC / "nonResourceAttributes").invalid("a local review is about resources only")
    if resource and resource.label_selector:
        yield from _selector(resource.label_selector, _SPEC / "resourceAttributes.labelSelector")
    if resource and resource.field_selector:
        yield from _selector(resource.field_selector, _SPEC / "resourceAttributes.fieldSelector")


def _selector(selector: authz.LabelSelectorAttributes | authz.FieldSelectorAttributes, at: FieldPath) -> Causes:
    """Validate a review's selector. An unknown operator passes, since it only narrows the question."""
    if selector.raw_selector and selector.requirements:
        yield (at / "rawSelector").invalid("give this or requirements, not both", selector.raw_selector)
    if not (selector.raw_selector or selector.requirements):
        yield (at / "requirements").required("give this or rawSelector")
    requirements: Sequence[LabelSelectorRequirement | FieldSelectorRequirement] = selector.requirements
    for index, requirement in enumerate(requirements):
        here = (at / "requirements")[index]
        if isinstance(requirement, LabelSelectorRequirement):
            yield from (c for c in metadata.label_requirement(requirement, here) if not c.field.endswith(".operator"))
            continue
        if not requirement.key:
            yield (here / "key").required()
        yield from metadata.values_fit(requirement.operator, requirement.values, here / "values")


async def _rules(server: ApiServer, review: authz.SelfSubjectRulesReview, user: User) -> authz.SelfSubjectRulesReview:
    if not review.spec.namespace:
        raise errors.bad_request("a SelfSubjectRulesReview needs spec.namespace")
    found = [authority.rules(user, review.spec.namespace) for authority in server.authorizer.authorizers]
    status = authz.SubjectRulesReviewStatus(
        resource_rules=tuple(rule for each in found for rule in each.resource_rules),
        non_resource_rules=tuple(rule for each in found for rule in each.non_resource_rules),
        incomplete=any(each.incomplete for each in found),
        evaluation_error="; ".join(each.evaluation_error for each in found if each.evaluation_error),
    )
    return review.replace(metadata=ObjectMeta(), spec=authz.SelfSubjectRulesReviewSpec(), status=status)


_REVIEWS: dict[Any, Any] = {
    authn.TokenReview: _token,
    authn.SelfSubjectReview: _whoami,
    authz.SubjectAccessReview: _access,
    authz.LocalSubjectAccessReview: _access,
    authz.SelfSubjectAccessReview: _access,
    authz.SelfSubjectRulesReview: _rules,
}
