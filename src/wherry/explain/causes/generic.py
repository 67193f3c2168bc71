"""Explains an object of any other kind by its conditions, its events and what it owns."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from wherry.api.codecs import json
from wherry.api.types.objects import CustomObject, Object
from wherry.explain.explanation import Explanation, healthy, trouble
from wherry.explain.inquiry import Inquiry, quoted
from wherry.explain.text import joined

# A condition whose type holds one of these words is bad news when true. The second kind says nothing when false.
_BAD_IF_TRUE = re.compile(
    "Fail|Error|Degraded|Stalled|Denied|Invalid|Pressure|Unavailable|Unhealthy|NotReady|Conflict|Blocked|NonStructural"
)
_GOOD_IF_TRUE = re.compile(
    "Ready|Available|Healthy|Synced|Succe|Established|Accepted|Reconciled|Valid|Programmed|Resolved|Installed"
    "|Provisioned|Bound|Initialized|Deployed|Connected|Approved|Admitted"
)
_BAD_PHASE = re.compile("fail|error|degraded|pending|lost|unhealthy|invalid|notready|unknown", re.IGNORECASE)
_OPERATOR = "See to what it reports, and read the log of the controller that manages this kind"


def _status(obj: Object) -> Mapping[str, Any]:
    status = obj.body.get("status") if isinstance(obj, CustomObject) else json.to_plain(getattr(obj, "status", None))
    return status if isinstance(status, dict) else {}


def _conditions(status: Mapping[str, Any]) -> list[dict[str, str]]:
    """Read the conditions of a status, which in a custom resource may have any shape."""
    found = status.get("conditions")
    members = ("type", "status", "reason", "message")
    entries = [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []
    return [{member: str(each.get(member, "")) for member in members} for each in entries]


def _complaints(obj: Object, status: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for each in _conditions(status):
        is_true = each["status"].lower() == "true"
        if is_true if _BAD_IF_TRUE.search(each["type"]) else not is_true and _GOOD_IF_TRUE.search(each["type"]):
            said = joined(each["reason"], each["message"])
            yield each["reason"] or each["type"], joined(f"reports {each['type']}={each['status']}", said)
    for field in ("phase", "state"):
        if isinstance(word := status.get(field), str) and _BAD_PHASE.search(word):
            yield word, joined(f"is in {field} {word}", str(status.get("message") or status.get("reason") or ""))
    observed = status.get("observedGeneration")
    generation = obj.metadata.generation
    if isinstance(observed, int) and observed < generation:
        yield "NotObserved", f"is at generation {generation}, but its controller has only seen generation {observed}"


async def anything(inquiry: Inquiry, obj: Object) -> Explanation:
    status = _status(obj)
    is_custom = isinstance(obj, CustomObject)
    complaints = list(_complaints(obj, status))
    events = quoted(await inquiry.warnings(obj))
    children = await inquiry.dependents(obj) if is_custom else ()
    causes = await inquiry.faults(children)
    if complaints:
        (reason, state), *more = complaints
        return trouble(obj, reason, state, _OPERATOR, [*(f"It also {text}" for _, text in more), *events], causes)
    if causes:
        return trouble(obj, "UnhealthyDependents", "owns something that is not healthy", "", events, causes)
    if good := [each["type"] for each in _conditions(status) if each["status"] == "True"]:
        return healthy(obj, f"it reports {', '.join(good)}")
    if events:
        return trouble(obj, "Warnings", "has warnings", _OPERATOR, events)
    is_unseen = is_custom and not status and not children
    hint = "It has no status and owns nothing. If a controller should act on it, check that one runs."
    return healthy(obj, "nothing is reported against it", hint if is_unseen else "")
