from hypothesis import given, settings
from hypothesis import strategies as st

from wherry.api import selectors
from wherry.api.types.core import ConfigMap
from wherry.api.types.meta import ObjectMeta
from wherry.client.selector_index import SelectorIndex

TERMS = st.sampled_from(["a=1", "a=2", "a=", "b=1", "b!=1", "c in (1,2)", "c", "!a"])
SELECTORS = st.lists(TERMS, max_size=3).map(",".join)
LABELS = st.dictionaries(st.sampled_from("abc"), st.sampled_from(["", "1", "2"]))
WRITES = st.tuples(st.sampled_from("mn"), st.sampled_from("wxyz"), st.none() | SELECTORS)


def selector_of(obj):
    return selectors.parse_labels(obj.data["selector"])


@settings(max_examples=60)
@given(st.lists(WRITES, min_size=4, max_size=12), LABELS)
def test_it_finds_what_trying_every_selector_finds(writes, labels):
    index, present = SelectorIndex(selector_of), {}
    for namespace, name, selector in writes:
        metadata = ObjectMeta(namespace=namespace, name=name)
        new = None if selector is None else ConfigMap(metadata=metadata, data={"selector": selector})
        index.changed(present.get((namespace, name)), new)
        present[namespace, name] = new

        expected = [obj for obj in present.values() if obj and obj.key[0] == "m" and selector_of(obj).matches(labels)]
        assert sorted(index.matching("m", labels), key=lambda obj: obj.key) == sorted(expected, key=lambda obj: obj.key)
