import gzip
import json
import stat

import pytest

from wherry import Cluster, Snapshot


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "snapshot"
    with Cluster(kubernetes_version="1.35", bare=True) as cluster:
        cluster.snapshot().save(path)
    return path


def test_a_file_is_private_and_is_not_overwritten_unasked(saved, tmp_path):
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    (mine := tmp_path / "mine").write_text("mine")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        Snapshot.load(saved).save(mine)
    assert mine.read_text() == "mine"

    Snapshot.load(saved).save(mine, overwrite=True)
    with Cluster(snapshot=mine) as copy:
        assert copy.get("node", "node-1")["status"]["nodeInfo"]["kubeletVersion"].startswith("v1.35")


def _with_header(data, **changes):
    header, _, rest = gzip.decompress(data).partition(b"\n")
    return gzip.compress(json.dumps(json.loads(header) | changes).encode() + b"\n" + rest)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: b"", "damaged"),
        (lambda data: b"apiVersion: v1\n", "is no snapshot"),
        (lambda data: data[:-3], "damaged"),
        (lambda data: data[:999] + bytes([data[999] ^ 1]) + data[1000:], "damaged"),
        (lambda data: gzip.compress(gzip.decompress(data).rpartition(b"\n{")[0] + b"\n"), "cut off"),
        (lambda data: _with_header(data, format=2), "has format 2, .* Upgrade wherry"),
        (lambda data: _with_header(data, counts={"pods": 10**9}), "more than 2,000,000 objects"),
        (
            lambda data: gzip.compress(gzip.decompress(data).replace(b'"phase":"Active"', b'"phase":1')),
            "cannot be used",
        ),
    ],
)
def test_a_damaged_or_newer_file_is_refused(saved, tmp_path, damage, words):
    (path := tmp_path / "snapshot").write_bytes(damage(saved.read_bytes()))
    with pytest.raises(RuntimeError, match=words), Cluster(snapshot=Snapshot.load(path)):
        pass
