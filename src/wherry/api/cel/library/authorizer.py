"""Lets expressions ask what a user may do. The answers come from the caller."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from wherry.api.cel import types
from wherry.api.cel.costs import FLAT, by_size, scan
from wherry.api.cel.errors import EvalError
from wherry.api.cel.library.formats import NAME_FORMATS
from wherry.api.cel.overloads import define
from wherry.api.cel.values import shown
from wherry.frozen import replace


@dataclass(frozen=True, slots=True)
class Check:
    """A question about `path` if that is set, and about a resource otherwise. Selectors are unparsed."""

    service_account: tuple[str, str] | None = None  # Namespace and name. None means the user who made the request.
    verb: str = ""
    path: str = ""
    group: str = ""
    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""
    field_selector: str = ""
    label_selector: str = ""


@dataclass(frozen=True, slots=True)
class Decision:
    cel_type: ClassVar = types.DECISION
    allowed: bool
    reason: str = ""
    error: str = ""


@dataclass(frozen=True, slots=True)
class _Question:
    decide: Callable[[Check], Decision]
    check: Check = Check()


class Authorizer(_Question):
    """The value of a variable of type AUTHORIZER: `Authorizer(decide)`."""

    cel_type: ClassVar = types.AUTHORIZER

    def about(self, check: Check) -> object:
        """Return the value of a variable of type RESOURCE_CHECK, such as `authorizer.requestResource`."""
        return _ResourceCheck(self.decide, check)


class _PathCheck(_Question):
    cel_type: ClassVar = types.PATH_CHECK


class _GroupCheck(_Question):
    cel_type: ClassVar = types.GROUP_CHECK


class _ResourceCheck(_Question):
    cel_type: ClassVar = types.RESOURCE_CHECK


def _narrow(stage: type[_Question], field: str, question: _Question, text: str) -> _Question:
    if field in ("path", "resource") and not text.strip():
        raise EvalError(f"the {field} to check cannot be empty")
    change: dict[str, Any] = {field: text}
    return stage(question.decide, replace(question.check, **change))


def _service_account(authorizer: Authorizer, namespace: str, name: str) -> Authorizer:
    if not (NAME_FORMATS["dns1123Label"].accepts(namespace) and NAME_FORMATS["dns1123Subdomain"].accepts(name)):
        raise EvalError(f"{shown(namespace)} and {shown(name)} are not a service account's namespace and name")
    return Authorizer(authorizer.decide, Check(service_account=(namespace, name)))


def _ask(question: _Question, verb: str) -> Decision:
    if question.check.path and not verb.strip():
        raise EvalError("the verb to check cannot be empty")
    return question.decide(replace(question.check, verb=verb))


# Two checks fit in an expression's limit, and three do not.
_CHECK = by_size(lambda *_: 350_000)
_SELECTOR = by_size(lambda _, selector: 10 + scan(selector) + 18 * selector)
_REFINEMENTS = (
    ("subresource", "subresource", FLAT),
    ("namespace", "namespace", FLAT),
    ("name", "name", FLAT),
    ("fieldSelector", "field_selector", _SELECTOR),
    ("labelSelector", "label_selector", _SELECTOR),
)

OVERLOADS = (
    define(".serviceAccount(authorizer, string, string) -> authorizer", _service_account),
    define(".path(authorizer, string) -> path_check", partial(_narrow, _PathCheck, "path")),
    define(".group(authorizer, string) -> group_check", partial(_narrow, _GroupCheck, "group")),
    define(".resource(group_check, string) -> resource_check", partial(_narrow, _ResourceCheck, "resource")),
    *(
        define(f".{method}(resource_check, string) -> resource_check", partial(_narrow, _ResourceCheck, field), price)
        for method, field, price in _REFINEMENTS
    ),
    define(".check(path_check, string) -> decision", _ask, _CHECK),
    define(".check(resource_check, string) -> decision", _ask, _CHECK),
    define(".allowed(decision) -> bool", lambda decision: decision.allowed),
    define(".reason(decision) -> string", lambda decision: decision.reason),
    define(".errored(decision) -> bool", lambda decision: bool(decision.error)),
    define(".error(decision) -> string", lambda decision: decision.error),
)
