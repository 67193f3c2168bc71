"""Debian's own storage servers, on the guest."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.e2e.machine import until

TARGET, PASSWORD = "iqn.2020-01.com.example:disk", "open sesame 12"


def _run(script, *arguments):
    subprocess.run(["sh", "-ec", script, *map(str, arguments)], check=True)


@contextmanager
def _serving(*units):
    _run('systemctl start "$@"', "sh", *units)
    try:
        yield
    finally:
        _run('systemctl stop "$@"', "sh", *units)


@contextmanager
def nfs_server(folder):
    """Export a folder, as the root of NFS 4 and by its own path for NFS 3."""
    folder.mkdir(exist_ok=True)
    Path("/etc/exports").write_text(f"{folder} *(rw,no_root_squash,no_subtree_check,fsid=0)\n")
    # A new server would open no file for 90 seconds, in which earlier clients may reclaim their locks.
    Path("/etc/nfs.conf").write_text("[nfsd]\ngrace-time=10\nlease-time=10\n")
    with _serving("nfs-server"):
        yield


@contextmanager
def smb_server(folder):
    """Share a folder as `files`, with the account `user` alone."""
    _run('install --directory --owner=user "$0"', folder)
    Path("/etc/samba/smb.conf").write_text(f"[files]\npath = {folder}\nread only = no\nvalid users = user\n")
    _run('printf "%s\\n" "$0" "$0" | smbpasswd -s -a user', PASSWORD)
    with _serving("smbd"):
        yield


@contextmanager
def iscsi_target(file):
    """Offer a blank disk as LUN 1, to whoever knows the CHAP password."""
    script = f"""
        admin() {{ tgtadm --lld iscsi "$@"; }}
        truncate --size 32M "$0"
        admin --mode target --op new --tid 1 --targetname {TARGET}
        admin --mode logicalunit --op new --tid 1 --lun 1 --backing-store "$0"
        admin --mode account --op new --user me --password "$1"
        admin --mode account --op bind --tid 1 --user me
        admin --mode target --op bind --tid 1 --initiator-address ALL
    """
    with _serving("tgt", "iscsid"):
        until(lambda: not subprocess.run(["tgtadm", "--mode", "target", "--op", "show"]).returncode)
        _run(script, file, PASSWORD)
        yield
