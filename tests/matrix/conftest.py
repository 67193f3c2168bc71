"""Tests that use a whole machine, with its systemd and its firewall. They exist only in a guest of `tools.matrix`."""

from pathlib import Path

import pytest

from tests.e2e.namespace import Namespace
from tests.matrix.guest import Guest, has_variant

collect_ignore_glob = [] if Path("/etc/wherry-matrix").exists() else ["test_*.py"]


@pytest.fixture(scope="module")
def cluster(kubectl, tmp_path_factory):
    """A cluster on the guest itself, of root or of a user. It must leave the guest as it found it."""
    guest = Guest(tmp_path_factory.mktemp("guest"), kubectl)
    if has_variant("selinux"):  # `scripts/up` has already met Debian's own policy.
        Path("/sys/fs/selinux/load").write_bytes(Path("/opt/amended.policy").read_bytes())
    with guest.neighbour(), guest.left_unchanged():
        guest.up()
        guest.pack_busybox()
        with guest.api() as api:
            yield guest, api


@pytest.fixture
def ns(cluster):
    with Namespace.for_a_test(*cluster) as made:
        yield made
