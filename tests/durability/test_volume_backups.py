"""Volumes in a backup: what comes back, what is refused, and what is named as lacking."""

import io
import json
import mmap
import os
import random
import signal
import stat
import sys
import zipfile
from contextlib import contextmanager, nullcontext

import pytest
import zstandard
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from pyrage import x25519

from tests.needs import require
from wherry.datadir.backup import copying, records
from wherry.datadir.backup.extracting import extract
from wherry.datadir.backup.progress import Silent
from wherry.datadir.backup.records import BLOCK_BYTES, Block, Entry

FOLDER, FILE, LINK = stat.S_IFDIR | 0o755, stat.S_IFREG | 0o644, stat.S_IFLNK | 0o777


@pytest.fixture(autouse=True)
def _on_linux():
    require(sys.platform == "linux", "only Linux has volumes")


def described(volume):
    """All that a restore must keep of a tree."""
    found, first_name_of = {}, {}
    for path in [volume, *sorted(volume.rglob("*"))]:
        status = path.lstat()
        content = path.readlink() if path.is_symlink() else path.read_bytes() if path.is_file() else None
        attributes = {name: os.getxattr(path, name) for name in os.listxattr(path, follow_symlinks=False)}
        name = path.relative_to(volume)
        same_as = first_name_of.setdefault(status.st_ino, name)
        found[name] = status.st_mode, status.st_uid, status.st_gid, status.st_mtime_ns, content, attributes, same_as
    return found


def fill(volume):
    (volume / "deep" / "er").mkdir(parents=True)
    (volume / "empty").touch()
    (volume / "large").write_bytes(random.Random(1).randbytes(2 * BLOCK_BYTES + 5))
    (volume / os.fsdecode(b"not \xff text\n")).write_text("odd")
    (volume / "deep" / "twin").hardlink_to(volume / "large")
    (volume / "to-the-container's-own").symlink_to("/usr/bin/python3")
    (volume / "deep" / "up").symlink_to("../../..")
    os.mkfifo(volume / "pipe")
    with (volume / "sparse").open("wb") as file:
        file.seek(9 * BLOCK_BYTES + 7)
        file.write(b"middle")
        file.truncate(20 * BLOCK_BYTES)
    if os.geteuid() == 0:
        for path in (volume, volume / "large", volume / "deep" / "up"):
            os.chown(path, 999, 998, follow_symlinks=False)
        os.setxattr(volume / "empty", "trusted.note", b"\0kept")
    (volume / "large").chmod(0o4750)
    (volume / "deep" / "er").chmod(0o2500)


def test_a_volume_comes_back_as_it_was_and_the_one_it_replaces_is_kept(stopped, wherry, tmp_path):
    fill(volume := stopped / "volumes" / "pvc-1")
    before, backup = described(volume), tmp_path / "backup.zip"
    assert "1 volume" in wherry(stopped, "backup", "create", backup)
    (volume / "later").write_text("written after the backup")
    (stopped / "volumes" / "pvc-2").mkdir()

    for directory in (stopped, tmp_path / "blank"):
        wherry(directory, "backup", "restore", backup, "--yes")
        assert described(directory / "volumes" / "pvc-1") == before
        assert (directory / "volumes" / "pvc-1" / "sparse").stat().st_blocks * 512 < 2**16

    assert [path.read_text() for path in stopped.glob("volumes/replaced-*/pvc-1/later")] == ["written after the backup"]
    assert (stopped / "volumes" / "pvc-2").is_dir()
    assert "2 volumes" in wherry(stopped, "backup", "create", backup, "--yes")


@pytest.mark.parametrize("are_times_trusted", [False, True])
def test_what_changes_before_the_freeze_is_in_the_copy_and_only_that_is_written_again(
    tmp_path, monkeypatch, are_times_trusted
):
    fill(volume := tmp_path / "volume")
    (volume / "mapped").write_bytes(bytes(8192))
    (volume / "hollowed").write_bytes(b"x" * 3 * BLOCK_BYTES)
    if are_times_trusted:  # As for files that were last written long before the backup.
        monkeypatch.setattr(copying, "_COARSEST_TIME_NS", 0)
    stream, sizes = io.BytesIO(), []

    @contextmanager
    def frozen():
        sizes.append(stream.tell())
        mapped[5000] = 2
        with (volume / "large").open("r+b") as file:
            file.write(b"changed")
        os.truncate(volume / "hollowed", 10)
        os.truncate(volume / "hollowed", 3 * BLOCK_BYTES)
        (volume / "deep").rename(volume / "renamed")
        (volume / "empty").unlink()
        (volume / "empty").mkdir()
        yield

    with (volume / "mapped").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[5000] = 1  # A second write to this page moves the file's time only if the page was written out.
        assert copying.copy_volumes([volume], stream, frozen, Silent())

    (out := tmp_path / "out").mkdir()
    extract(records.read(io.BytesIO(stream.getvalue())), out, Silent())
    assert described(out / "volume") == described(volume)
    assert 4 * BLOCK_BYTES < stream.tell() - sizes[0] < 4.1 * BLOCK_BYTES


def test_a_writer_that_is_not_frozen_is_noticed(tmp_path):
    (volume := tmp_path / "volume").mkdir()
    (volume / "file").touch()

    class Writing(Silent):
        def advance(self, count):
            began = copying._now_ns()
            while (volume / "file").stat().st_ctime_ns <= began:
                (volume / "file").touch()

    assert not copying.copy_volumes([volume], io.BytesIO(), nullcontext, Writing())


def entry(depth, name, mode, **fields):
    return Entry(depth, name, mode, os.geteuid(), os.getegid(), 0, **fields)


@pytest.mark.parametrize(
    "hostile",
    [
        lambda out: [entry(0, b"..", FOLDER), entry(1, b"escaped", FILE)],
        lambda out: [entry(0, b"v", FOLDER), entry(1, b"../../../outside/escaped", FILE)],
        lambda out: [entry(0, b"v", FOLDER), entry(1, bytes(out / "escaped"), FILE)],
        lambda out: [entry(0, b"v", LINK, target=bytes(out))],
        lambda out: [entry(0, b"v", FOLDER), entry(1, b"l", LINK, target=bytes(out)), entry(2, b"escaped", FILE)],
        lambda out: [entry(0, b"v", FOLDER), entry(1, b"l", LINK, target=bytes(out / "escaped")), entry(1, b"l", FILE)],
        lambda out: [entry(0, b"v", FOLDER), entry(1, b"l", LINK, target=bytes(out)), entry(1, b"l", FOLDER)],
    ],
    ids=["dots", "dots in a name", "absolute", "a link as a volume", "through a link", "onto a link", "into a link"],
)
def test_a_backup_that_leads_out_of_the_directory_changes_nothing(stopped, wherry, tmp_path, hostile):
    (outside := tmp_path / "outside").mkdir()
    (stopped / "volumes").mkdir()
    wherry(stopped, "backup", "create", backup := tmp_path / "backup.zip")
    stream = b"".join(map(records.encode, [Block(0, 0, False, b"text"), *hostile(outside)]))
    with zipfile.ZipFile(backup, "a") as archive:
        archive.writestr("volumes/0.zst", zstandard.compress(stream))
    before = described(stopped), described(outside)

    assert "leads out" in wherry.refused(stopped, "backup", "restore", backup, "--yes")
    assert (described(stopped), described(outside)) == before


def test_a_member_that_wherry_would_not_have_written_is_refused(stopped, wherry, tmp_path):
    wherry(stopped, "backup", "create", backup := tmp_path / "backup.zip")
    with zipfile.ZipFile(backup, "a") as archive:
        archive.writestr("../escaped", "text")
    assert "'../escaped'" in wherry.refused(tmp_path / "blank", "backup", "restore", backup)
    assert not (tmp_path / "blank").exists()


def test_each_volume_that_a_backup_lacks_is_named_both_times(stopped, start, wherry, tmp_path):
    server = start(stopped)
    anywhere = {"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "a", "operator": "Exists"}]}]}}
    built_in = {"pv.kubernetes.io/provisioned-by": "wherry.dev/local-path"}
    for name, notes, source in (
        ("own", built_in | {"wherry.dev/local-path-node": "node-1"}, {"local": {"path": f"{stopped}/volumes/own"}}),
        ("joined", built_in | {"wherry.dev/local-path-node": "far"}, {"local": {"path": "/var/lib/w/volumes/joined"}}),
        ("driven", {}, {"csi": {"driver": "disks.example.com", "volumeHandle": "1"}}),
        ("host", {}, {"hostPath": {"path": "/srv/data"}}),
    ):
        spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "nodeAffinity": anywhere, **source}
        server.api(
            "POST", "/api/v1/persistentvolumes", {"metadata": {"name": name, "annotations": notes}, "spec": spec}
        )
    server.stop(signal.SIGTERM)
    (stopped / "volumes" / "own").mkdir(parents=True)

    for flags, blank in (((), tmp_path / "whole"), (("--no-volumes",), tmp_path / "bare")):
        created = wherry(stopped, "backup", "create", backup := blank.with_suffix(".zip"), *flags)
        for report in (created, wherry(blank, "backup", "restore", backup)):
            assert "joined: it is on the machine of the node far" in report
            assert "driven: the CSI driver disks.example.com keeps it" in report
            assert "host: it is at /srv/data" in report
            assert ("own: it was left out" in report) == bool(flags)


def test_an_encrypted_backup_shows_nothing_and_opens_with_any_of_its_keys(stopped, wherry, tmp_path, monkeypatch):
    fill(volume := stopped / "volumes" / "pvc-1")
    own, other = x25519.Identity.generate(), x25519.Identity.generate()
    (tmp_path / "own").write_text(f"\ufeff# A comment.\r\n{own}\r\n")
    (tmp_path / "other").write_text(str(other))
    ssh = Ed25519PrivateKey.generate()
    (tmp_path / "ssh").write_bytes(ssh.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()))
    (tmp_path / "ssh.pub").write_bytes(ssh.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH) + b" me\n")
    keys = "--recipient", own.to_public(), "--recipient", (tmp_path / "ssh.pub").read_text()
    monkeypatch.setenv("WHERRY_BACKUP_PASSPHRASE", "größer als ein Wort")
    wherry(stopped, "backup", "create", backup := tmp_path / "backup.zip", "--encrypt", *keys)

    with zipfile.ZipFile(backup) as archive:
        plain = [name for name in archive.namelist() if not archive.read(name).startswith(b"age-encryption.org/v1\n")]
        assert (plain, json.loads(archive.read("backup.json"))["is_encrypted"]) == (["README", "backup.json"], True)
    for name, flags in (("a", ()), ("b", ("--identity", tmp_path / "own")), ("c", ("--identity", tmp_path / "ssh"))):
        wherry(tmp_path / name, "backup", "restore", backup, *flags)
        assert described(tmp_path / name / "volumes" / "pvc-1") == described(volume)

    blank, restore = tmp_path / "blank", ("backup", "restore", backup)
    assert "not encrypted to this key" in wherry.refused(blank, *restore, "--identity", tmp_path / "other")
    assert "must be a private key" in wherry.refused(blank, *restore, "--identity", tmp_path / "ssh.pub")
    monkeypatch.delenv("WHERRY_BACKUP_PASSPHRASE")
    assert "a passphrase is needed" in wherry.refused(blank, *restore)
    assert "must be a public key" in wherry.refused(stopped, "backup", "create", tmp_path / "d", "--recipient", own)
    whole = backup.read_bytes()
    backup.write_bytes(whole[: len(whole) // 2] + bytes(9) + whole[len(whole) // 2 + 9 :])
    assert "is damaged" in wherry.refused(blank, *restore, "--identity", tmp_path / "own")
    assert not blank.exists()
