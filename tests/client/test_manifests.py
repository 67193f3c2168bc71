"""Files as people save them by mistake."""

import pytest

from wherry.api.errors import ApiError
from wherry.client import manifests

MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "app.yaml holds no object"),
        (f"```yaml\n{MAP}```\n", "line 1: a Markdown fence"),
        (MAP.replace(": v1", ":\xa0v1"), "line 1: a no-break space"),
        (MAP.replace("  name", "\tname"), "line 4: a tab indents"),
    ],
)
def test_a_slip_is_named(tmp_path, text, complaint):
    (tmp_path / "app.yaml").write_text(text, encoding="utf-8")

    with pytest.raises(ApiError, match=complaint):
        manifests.load(tmp_path / "app.yaml")


def test_an_empty_file_among_others_is_harmless(tmp_path):
    (tmp_path / "app.yaml").write_text(MAP)
    (tmp_path / "optional.yaml").touch()

    assert [manifest.content["kind"] for manifest in manifests.load(tmp_path)] == ["ConfigMap"]
