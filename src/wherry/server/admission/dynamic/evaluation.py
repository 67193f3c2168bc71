"""Runs the CEL of one webhook or policy against one request. Importing this loads CEL, so do it on first use."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

from wherry.api import cel
from wherry.api.codecs import json
from wherry.api.requests import User
from wherry.api.types.admissionregistration import MatchCondition, Variable
from wherry.api.types.core import Namespace
from wherry.api.values import Json
from wherry.clock import checkpoint
from wherry.kinds.admissionregistration.expressions import ExpressionCompiler, Purpose
from wherry.server.admission.dynamic.versioned_attributes import VersionedAttributes
from wherry.server.api import ApiServer
from wherry.server.authn.serviceaccounts import account_user
from wherry.server.chains.authorization import AccessAttributes

_CONDITIONS_BUDGET = 2_500_000
_COST_OF_A_TURN = 1000


class _Unanswered(Exception):
    """Stops an expression that needs an authorizer's decision. CEL cannot wait, so it runs again afterwards."""


@lru_cache(maxsize=1024)
def _scope(variables: tuple[Variable, ...], has_params: bool) -> tuple[ExpressionCompiler, dict[str, cel.Program]]:
    scope = ExpressionCompiler(has_params=has_params)
    return scope, {variable.name: scope.define(variable.name, variable.expression) for variable in variables}


@lru_cache(maxsize=4096)
def _program(scope: ExpressionCompiler, source: str, purpose: Purpose) -> cel.Program:
    return scope.compile(source, purpose)


class Evaluation:
    """Evaluates expressions against one request. Every failure of an expression is a `CelError`."""

    def __init__(
        self,
        server: ApiServer,
        versioned: VersionedAttributes,
        objects: dict[str, Json],
        variables: tuple[Variable, ...] = (),
        **params: Json,
    ) -> None:
        self._server, self._user = server, versioned.attributes.call.user
        self._scope, programs = _scope(variables, bool(params))
        self._budget = cel.Budget()
        self._answers: dict[cel.Check, cel.Decision] = {}
        access = AccessAttributes.of(versioned.attributes.call.request)
        authorizer = cel.Authorizer(self._answer)
        about = cel.Check(
            None, "", "", access.group, access.resource, access.subresource, access.namespace, access.name
        )
        self._values: dict[str, object] = {
            **objects,
            **params,
            "request": versioned.request(),
            "namespaceObject": json.to_plain(server.registry.peek(Namespace, versioned.attributes.namespace)),
            "authorizer": authorizer,
            "authorizer.requestResource": authorizer.about(about),
        }
        self._values["variables"] = cel.Lazy(
            {name: partial(program.evaluate, self._values, self._budget) for name, program in programs.items()}
        )

    async def value(self, source: str, purpose: Purpose, budget: cel.Budget | None = None) -> Any:
        program, budget = _program(self._scope, source, purpose), budget or self._budget
        remaining, compute = budget.remaining, self._server.large_objects.compute_for(0)
        while True:
            try:
                value = await compute(program.evaluate, self._values, budget)
            except _Unanswered as question:
                await self._ask(question.args[0])
                budget.remaining = remaining
            except cel.CelError as error:
                raise type(error)(f"expression {source!r} resulted in error: {error}") from None
            else:
                if remaining - budget.remaining > _COST_OF_A_TURN:
                    await checkpoint()
                return value

    async def meets(self, conditions: Sequence[MatchCondition]) -> bool:
        """Return whether all match conditions hold. A condition that is false outweighs one that fails."""
        budget, failure = cel.Budget(_CONDITIONS_BUDGET), None
        for condition in conditions:
            try:
                if not await self.value(condition.expression, "condition", budget):
                    return False
            except cel.CelError as error:
                failure = failure or error
        if failure:
            raise failure
        return True

    def _answer(self, check: cel.Check) -> cel.Decision:
        if check not in self._answers:
            raise _Unanswered(check)
        return self._answers[check]

    async def _ask(self, check: cel.Check) -> None:
        user: User = account_user(*check.service_account) if check.service_account else self._user
        where = check.resource, check.subresource, check.namespace, check.name, check.path
        access = AccessAttributes(check.verb, check.group, "*", *where, check.label_selector, check.field_selector)
        decision = await self._server.authorizer.decide(user, access)
        self._answers[check] = cel.Decision(decision.allowed, decision.reason)
