"""Each distribution is told of packages by its own names."""

import platform

import pytest

from wherry.host.packages import package_manager


@pytest.mark.parametrize(
    ("release", "advice"),
    [
        ({"ID": "ubuntu", "ID_LIKE": "debian"}, "apt-get install containerd catatonit busybox-static"),
        ({"ID": "rocky", "ID_LIKE": "rhel centos fedora"}, "dnf install containerd tini-static busybox"),
        ({"ID": "arch"}, "pacman -S containerd catatonit busybox"),
        (
            {"ID": "opensuse-tumbleweed", "ID_LIKE": "opensuse suse"},
            "zypper install containerd containerd-ctr catatonit busybox-static",
        ),
        ({"ID": "alpine"}, None),
    ],
)
def test_the_distribution_chooses_among_the_managers_that_it_has(release, advice, tmp_path, monkeypatch):
    for program in ("apt-get", "dnf", "pacman", "zypper"):
        (tmp_path / program).touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: release)

    manager = package_manager()

    assert (manager and manager.advice(["containerd", "ctr", "tini", "busybox-static"])) == advice
