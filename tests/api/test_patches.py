import asyncio
import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wherry import ApiError
from wherry.api.managedfields import fieldpath
from wherry.api.managedfields.apply import ApplyRequest, apply
from wherry.api.managedfields.compare import compare
from wherry.api.managedfields.managers import ManagedFields, Manager
from wherry.api.patch import json_patch, merge, strategic
from wherry.api.schema import named

SPEC = named("core.PodSpec")
WORDS = st.sampled_from("abc")
TREES = st.recursive(
    st.integers(0, 2) | WORDS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner)
)
MAPS = st.dictionaries(WORDS, TREES)
CONTAINERS = st.lists(
    st.fixed_dictionaries({"name": WORDS}, optional={"image": WORDS, "args": st.lists(WORDS, min_size=1, max_size=2)}),
    unique_by=lambda container: container["name"],
    min_size=1,
)
SPECS = st.fixed_dictionaries({"containers": CONTAINERS}, optional={"hostname": WORDS})
POINTERS = st.lists(st.sampled_from(["a", "b", "0", "-", "-1", "9"]), max_size=3).map(
    lambda p: "".join(f"/{s}" for s in p)
)
OPERATIONS = st.fixed_dictionaries(
    {"op": st.sampled_from(["add", "remove", "replace", "move", "copy", "test"]), "path": POINTERS},
    optional={"value": TREES, "from": POINTERS},
)


@given(MAPS, MAPS)
def test_the_patch_between_two_maps_turns_one_into_the_other(old, new):
    before = copy.deepcopy(old)
    assert merge.apply(old, merge.between(old, new)) == new
    assert old == before


@given(MAPS, st.lists(OPERATIONS, max_size=4))
def test_a_json_patch_applies_or_is_refused_and_never_changes_its_input(document, patch):
    before = copy.deepcopy((document, patch))
    try:
        json_patch.apply(document, patch)
    except ApiError as error:
        assert error.code == 422  # noqa: PT017
    assert (document, patch) == before


def test_a_json_patch_cannot_grow_without_bound():
    doubling = [{"op": "copy", "from": "/a", "path": "/a/-"}] * 100
    with pytest.raises(ApiError, match="may copy at most"):
        json_patch.apply({"a": ["x" * 1000]}, doubling)


@given(SPECS, SPECS)
def test_a_strategic_patch_keeps_what_it_does_not_name_and_can_be_repeated(original, patch):
    result = strategic.apply(original, patch, SPEC)

    expected = {each["name"]: each for each in original["containers"]}
    for each in patch["containers"]:
        expected[each["name"]] = expected.get(each["name"], {}) | each
    assert {each["name"]: each for each in result["containers"]} == expected
    assert [c["name"] for c in result["containers"] if c["name"] in {p["name"] for p in patch["containers"]}] == [
        each["name"] for each in patch["containers"]
    ]
    assert strategic.apply(result, patch, SPEC) == result


DIRECTIVES = st.sampled_from(
    ["$patch", "$retainKeys", "$setElementOrder/containers", "$deleteFromPrimitiveList/args", "containers", "name"]
)


@given(
    SPECS,
    st.dictionaries(
        DIRECTIVES, st.recursive(st.none() | WORDS, lambda i: st.lists(i) | st.dictionaries(DIRECTIVES, i))
    ),
)
def test_any_strategic_patch_applies_or_is_refused(original, patch):
    try:
        assert isinstance(strategic.apply(original, patch, SPEC), dict)
    except ApiError as error:
        assert error.code in (400, 422, 500)  # noqa: PT017


class OneVersion:
    def schema(self, api_version):
        return SPEC

    def reset_fields(self, api_version):
        return ()

    async def convert(self, value, source, target):
        return value


def applied(live, managed_fields, name, configuration, force=True):
    request = ApplyRequest(Manager(name, "Apply", "v1"), configuration, force)
    return asyncio.run(apply(live, request, managed_fields, OneVersion(), None))


@given(st.lists(SPECS, min_size=1, max_size=4))
def test_with_one_applier_the_object_is_its_last_configuration(configurations):
    live, managed_fields = {}, ManagedFields()
    for configuration in configurations:
        live = applied(live, managed_fields, "one", configuration)
    assert live == configurations[-1]


@given(SPECS, SPECS)
def test_an_applier_that_leaves_takes_only_its_own(first, second):
    managed_fields = ManagedFields()
    live = applied({}, managed_fields, "one", first)
    try:
        live = applied(live, managed_fields, "two", second, force=False)
    except ApiError as error:
        assert error.code == 409  # noqa: PT017
        assert compare(first, second, SPEC).modified
        return
    difference = compare(applied(live, managed_fields, "two", {}), first, SPEC)
    assert difference.added | difference.removed | difference.modified == set()


@given(SPECS)
def test_field_sets_read_back(spec):
    fields = frozenset(compare({}, spec, SPEC).added)
    assert fieldpath.decode(fieldpath.encode(fields)) == fields
