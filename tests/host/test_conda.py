import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from wherry.host.conda import CondaEnvironment, InstallError

SMALL = CondaEnvironment("small", ("bzip2",))


@pytest.fixture(autouse=True)
def cache(binaries, tmp_path, monkeypatch):
    """An empty cache folder. That `binaries` were installed shows that conda-forge can be reached."""
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / name)
    return tmp_path / "wherry"


def test_racing_callers_all_get_one_working_prefix(cache):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(CondaEnvironment.install, [SMALL, SMALL])

    assert first == second == SMALL.prefix / "bin"
    assert subprocess.run([first / "bzip2"], input=b"text", capture_output=True, check=True).stdout.startswith(b"BZh")
    assert not list(cache.glob("conda/.installing-*"))


def test_other_specs_get_another_prefix():
    assert CondaEnvironment("small", ("bzip2 1.*",)).prefix != SMALL.prefix


def test_an_unreachable_channel_is_one_line_and_leaves_no_prefix(tmp_path):
    program = "from wherry.host.conda import *; CondaEnvironment('small', ('bzip2',)).install()"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        home = {"HOME": str(tmp_path), "PATH": os.defpath}
        proxy = {"HTTPS_PROXY": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
        result = subprocess.run([sys.executable, "-c", program], env=home | proxy, capture_output=True, text=True)

    assert "InstallError: cannot reach conda-forge to install bzip2: " in result.stderr.splitlines()[-1]
    assert not list(tmp_path.rglob("small-*"))


def test_an_unusable_cache_folder_is_named(cache):
    cache.write_text("a file")

    with pytest.raises(InstallError, match=f"cannot install small in {cache}"):
        SMALL.install()
