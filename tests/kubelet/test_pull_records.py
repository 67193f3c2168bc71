"""Which pods may use an image that the node already has."""

import pytest

from wherry.kubelet.cri import messages as m
from wherry.kubelet.images.pull_records import PullRecords


@pytest.mark.parametrize(
    ("patterns", "is_open"),
    [
        (["*"], True),
        ([], False),
        (["example.com/*"], True),
        (["example.com/team"], False),
        (["example.com/team/app"], True),
    ],
)
def test_an_imported_image_is_open_only_where_the_policy_says_until_it_has_been_pulled(tmp_path, patterns, is_open):
    records, login = PullRecords(tmp_path, patterns), m.AuthConfig(username="me")
    assert records.allows("id", "example.com/team/app", [login]) == is_open
    records.note_pull("id", "example.com/team/app", login)
    assert [records.allows("id", "example.com/team/app", held) for held in ([login], [])] == [True, False]
