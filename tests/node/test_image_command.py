"""`wherry image`, as far as it goes without a runtime."""

import json
import tarfile

import pytest

from wherry.cli import main


def test_a_folder_always_packs_to_the_same_image(tmp_path):
    (tmp_path / "app").mkdir()
    for name in ("first.tar", "second.tar"):
        (tmp_path / "app/page").write_text("hello")
        flags = ["--tag", "app:1", "--command", "serve 'two words'", "--output", str(tmp_path / name)]
        assert main(["image", "pack", str(tmp_path / "app"), *flags]) == 0
    assert (tmp_path / "first.tar").read_bytes() == (tmp_path / "second.tar").read_bytes()
    with tarfile.open(tmp_path / "first.tar") as archive:
        assert json.load(archive.extractfile("config.json"))["config"]["Cmd"] == ["serve", "two words"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["pack", ".", "--tag", "No Name"], "is not an image's name"),
        (["pack", "absent", "--tag", "a:1", "--output", "a.tar"], "cannot use absent"),
        (["import", "absent.tar"], "there is no file absent.tar"),
        (["list"], "there is no cluster"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, monkeypatch, capsys, words, cause):
    monkeypatch.chdir(tmp_path)
    assert main(["image", *words, "--data-dir", "data"]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line
