"""`wherry image`, as far as it goes without a runtime."""

import io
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


def test_a_file_is_replaced_only_if_the_user_agrees(tmp_path, monkeypatch):
    (tmp_path / "app").mkdir()
    (output := tmp_path / "thesis.tar").write_text("mine")
    command = ["image", "pack", str(tmp_path / "app"), "--tag", "app:1", "--output", str(output)]
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    assert (main(command), output.read_text()) == (1, "mine")
    assert main([*command, "--yes"]) == 0
    assert tarfile.is_tarfile(output)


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
