"""Which node must get, or lose, which imported image."""

from wherry.kubelet.images.node_images import NodeImage
from wherry.localnodes.image_catalog import with_imported, without


def held(digest, time, is_imported=True):
    return NodeImage("app:1", "id", 1, digest, time, is_imported)


def test_the_latest_import_wins_and_a_removal_outlasts_a_nodes_absence():
    assert with_imported({}, [held("pulled", 1, is_imported=False)]) == {}
    catalog = with_imported(with_imported({}, [held("old", 10)]), [held("new", 20)])
    assert with_imported(catalog, [held("old", 11)]) == catalog  # Another server starts, and has yet to get it.

    needs = catalog["app:1"].is_needed_by
    assert (needs(None), needs(held("old", 99)), needs(held("other", 5))) == (True, True, True)
    assert (needs(held("new", 1)), needs(held("its own", 30))) == (False, False)

    removed = without(catalog, ["app:1", "never:1"], 40)
    assert with_imported(removed, [held("new", 20)]) == removed
    (entry,) = removed.values()
    assert not entry.is_needed_by(None)
    assert [entry.removes(each) for each in (held("new", 20), held("new", 50, False), held("its own", 30))] == [
        True,
        False,
        False,
    ]
    assert with_imported(removed, [held("new", 50)])["app:1"].digest == "new"
