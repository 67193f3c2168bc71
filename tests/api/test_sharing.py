"""The short cuts that rest on shared parts give what the long ways give."""

import random

import pytest

from benchmarks.load.objects import deployment
from tests.builders import pod
from wherry.api.codecs import json
from wherry.api.codecs.rebuilding import rebuilt
from wherry.api.managedfields.compare import compare
from wherry.api.managedfields.fieldpath import SchemaMismatch
from wherry.api.managedfields.unshared import unshared
from wherry.api.schema import schema_of
from wherry.api.types.apps import Deployment
from wherry.kinds import as_sent

OLD = json.from_plain(deployment("web", 2, {"a": "b"}, {"zone": "1"}), Deployment)
BEFORE = json.to_plain(OLD)
ODD_VALUES = (None, "", "app", "1024Ki", "0.5", 0, 8080, 2.0, True, [], {}, "2030-01-01T00:00:00.5Z")


def changed(value, rng):
    """Change one place, and share all the rest, as a patch does."""
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.05:
        return rng.choice(ODD_VALUES)
    copy = value.copy()
    keys = list(value) if isinstance(value, dict) else range(len(value))
    (key,) = rng.choices(keys, [len(json.encode(value[key])) for key in keys])
    match rng.randrange(25), value:
        case 0, _:
            del copy[key]
        case 1, list():
            copy.insert(0, changed(value[key], rng))
        case 2, list():
            copy.reverse()
        case 1 | 2, dict():
            copy[rng.choice(["unknown", "labels", "name", "limits", "finalizers"])] = rng.choice(ODD_VALUES)
        case _:
            copy[key] = changed(value[key], rng)
    return copy


def difference(old, new):
    try:
        found = compare(json.to_plain(old), json.to_plain(new), schema_of(Deployment), is_typed=True)
    except SchemaMismatch:
        return None
    return found.added, found.modified, found.removed


def test_a_rebuilt_object_is_the_decoded_one_and_has_the_same_changes_and_details():
    rng, compared = random.Random(1), 0
    for _ in range(600):
        after = changed(changed(BEFORE, rng), rng)
        if not (new := rebuilt(OLD, BEFORE, after)):
            continue
        notices = []
        assert json.encode(new) == json.encode(json.from_plain(after, Deployment, notices.append))
        assert notices == []
        assert difference(*unshared(OLD, new, schema_of(Deployment))) == difference(OLD, new)
        found, walked = as_sent.details_in(after), as_sent._details_in(after, ())
        assert len({as_sent.exactly(as_sent.with_details(new, details, ())) for details in (found, walked)}) == 1
        compared += 1

    assert compared > 80


PROBE = {"exec": {"command": ["true"]}, "successThreshold": 2}
SYSCTL = {"sysctls": [{"name": "net.core.somaxconn", "value": "1"}]}
LARGE = {"name": "app", "image": "app", "args": ["x" * 300]}  # The parts of a small one are not shared.
UNMASKED = LARGE | {"securityContext": {"procMount": "Unmasked"}}


@pytest.mark.parametrize(
    ("fine", "faulty", "field"),
    [
        ({"securityContext": SYSCTL}, {"hostNetwork": True}, "spec.securityContext.sysctls[0].name"),
        ({"containers": [UNMASKED], "hostUsers": False}, {"hostUsers": True}, "spec.containers[0].securityContext"),
        (
            {"containers": [LARGE | {"readinessProbe": PROBE}]},
            {"containers": [LARGE | {"livenessProbe": PROBE}]},
            "spec.containers[0].livenessProbe.successThreshold",
        ),
    ],
)
async def test_a_part_that_has_passed_in_one_pod_is_refused_where_it_does_not_fit(api, fine, faulty, field):
    await api.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})
    path, spec = "/api/v1/namespaces/default/pods?dryRun=All", {"containers": [LARGE]} | fine
    await api.call("POST", path, pod("a", **spec))

    for _ in range(2):
        refusal = await api.call("POST", path, pod("a", **spec | faulty), expect=422)
        assert [cause["field"][: len(field)] for cause in refusal["details"]["causes"]] == [field]
