"""Builds a Debian suite's disk on the host, where that is quick, and keeps it in the user's cache folder."""

import fcntl
import hashlib
import shutil
import ssl
from dataclasses import dataclass
from pathlib import Path

import platformdirs

import tools.reference
from tools.matrix.programs import CHECKOUT, MatrixError, output_of, say

CACHE = platformdirs.user_cache_path("wherry") / "matrix"
SUITES = ("stable", "testing")
_PACKAGES = """
    linux-image-cloud-amd64 initramfs-tools zstd kmod udev systemd-sysv systemd-resolved libpam-systemd
    dbus dbus-user-session login passwd openssh-server rsync sudo procps bsdutils less curl ca-certificates python3
    containerd runc crun containernetworking-plugins iproute2 iptables nftables busybox-static tini catatonit
    haproxy uidmap passt slirp4netns fuse-overlayfs
    firewalld ufw docker.io docker-cli apparmor selinux-policy-default policycoreutils
    etcd-server docker-registry libfaketime
    nfs-kernel-server samba cifs-utils tgt open-iscsi e2fsprogs ipset ipvsadm
""".split()  # noqa: SIM905
# mmdebstrap does not read the host's configuration of apt, which may say how the archive is reached.
_APT_SETTINGS = ("Acquire::http", "Acquire::https", "Acquire::Check-Valid-Until", "Acquire::Check-Date")
_SMALL_INITRAMFS = 'echo MODULES=list | install -D /dev/stdin "$1/etc/initramfs-tools/conf.d/small"'
_NETWORK = "[Match]\nDriver=virtio_net\n[Network]\nAddress=10.0.2.15/24\nGateway=10.0.2.2\n"
_FILES = {
    "etc/hostname": "debian\n",
    "etc/hosts": "127.0.0.1 localhost\n127.0.1.1 debian\n::1 localhost\n",
    "etc/fstab": "/dev/vda / ext4 noatime 0 0\n",
    "etc/environment": "UV_OFFLINE=1\nLANG=C.UTF-8\n",
    "etc/apt/sources.list": "",
    "etc/wherry-matrix": "The tests in tests/matrix may change this machine.\n",
    "etc/initramfs-tools/conf.d/small": "MODULES=list\nBUSYBOX=n\nRESUME=none\n",
    "etc/initramfs-tools/modules": "virtio_pci\nvirtio_blk\next4\n",
    "etc/systemd/network/lan.network": _NETWORK,
}
# A variant starts the services that it is about. The others would only take the guest's one core.
_CONFIGURE = """
    id user || useradd --create-home --shell /bin/bash user
    systemctl enable systemd-networkd
    systemctl disable firewalld ufw nftables docker docker.socket containerd etcd docker-registry
    systemctl disable nfs-server nfs-client.target rpcbind rpcbind.socket smbd nmbd tgt iscsid open-iscsi
    systemctl mask systemd-networkd-wait-online systemd-firstboot timers.target getty.target
    ln -sf ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf
    # Compiling the profiles of other programs would take half of each boot.
    find /etc/apparmor.d -maxdepth 1 -type f | grep -vE 'runc|crun|pas[st]|slirp|userns|busybox' | xargs -r rm
    sed -i 's/^ENABLED=.*/ENABLED=yes/' /etc/ufw/ufw.conf
    ssh='-A ufw-before-input -s 10.0.2.2 -p tcp --dport 22 -j ACCEPT'
    grep -qe "$ssh" /etc/ufw/before.rules || sed -i "s/^COMMIT/$ssh\\nCOMMIT/" /etc/ufw/before.rules
    for home in /root /home/user; do
        install -D --mode 600 /etc/ssh/matrix.pub $home/.ssh/authorized_keys
        rm -rf $home/.cache
        mkdir -p $home/.cache/wherry
        cp -a /var/cache/uv $home/.cache/uv
        ln -s /opt/conda $home/.cache/wherry/conda
    done
    chown -hR user: /home/user
    update-initramfs -u
    # The policy as it is with the module that wherry advises. A test loads it, and the guest boots without.
    if [ ! -e /opt/amended.policy ]; then
        echo '(allow container_t unconfined_t (fifo_file (getattr read write append ioctl lock open)))' >/tmp/wherry.cil
        mkdir -p /tmp/root/etc /tmp/root/var/lib
        cp -a /etc/selinux /tmp/root/etc && cp -a /var/lib/selinux /tmp/root/var/lib
        semodule --noreload --path /tmp/root --install /tmp/wherry.cil
        cp /tmp/root/etc/selinux/default/policy/policy.* /opt/amended.policy
        rm -r /tmp/root /tmp/wherry.cil
    fi
    setfiles -F -e /proc -e /dev /etc/selinux/default/contexts/files/file_contexts /
"""
# The guest's uv then works offline, and links bytecode that is already compiled.
_FILL_UV_CACHE = """
    export UV_CACHE_DIR=/var/cache/uv SSL_CERT_FILE=/tmp/project/authorities.pem
    uv sync --project /tmp/project --locked --python /usr/bin/python3
    python3 -m compileall -qq $UV_CACHE_DIR/archive-v0 || true
    rm -rf /tmp/project
"""
_PROJECT_FILES = ("pyproject.toml", "uv.lock", "README.md", "LICENSE", "src/wherry/api/version.py")


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]


@dataclass(frozen=True)
class Image:
    suite: str

    @property
    def _folder(self) -> Path:
        return CACHE / f"{self.suite}-{_digest(_PACKAGES)}"

    @property
    def tree(self) -> Path:
        """The root file system as a folder, in which the host can run the guest's programs."""
        return self._folder / "tree"

    @property
    def key(self) -> Path:
        return self._folder / "key"

    @property
    def disk(self) -> Path:
        recipe = _digest(_FILES, _CONFIGURE, _FILL_UV_CACHE, (CHECKOUT / "uv.lock").read_text())
        return self._folder / f"disk-{recipe}.img"

    def boot_file(self, name: str) -> Path:
        return max((self.tree / "boot").glob(f"{name}-*"))

    def build(self) -> None:
        """Build what the cache lacks."""
        if self.disk.exists():
            return
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        with (self._folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.tree.exists():
                self._install_debian()
            if not self.disk.exists():
                self._make_disk()

    def run(self, script: str, *, mounting: Path | None = None) -> str:
        """Run a script in the tree, in namespaces of its own. `mounting` is a folder that it sees at /mnt."""
        prepare = 'mount --rbind /dev "$1/dev" && mount -t proc proc "$1/proc" && mount --bind "$2" "$1/mnt"'
        enter = 'exec chroot "$1" env -u VIRTUAL_ENV HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin sh -ec "$3"'
        namespaces = ("unshare", "--mount", "--pid", "--fork")
        folder = mounting or self.tree / "mnt"
        return output_of(*namespaces, "sh", "-c", f"{prepare} && {enter}", "sh", self.tree, folder, script)

    def _install_debian(self) -> None:
        say(f"Installing Debian {self.suite} in {self.tree}")
        staged = self._folder / "staged"
        shutil.rmtree(staged, ignore_errors=True)
        settings = [f"--aptopt={line}" for line in output_of("apt-config", "dump", *_APT_SETTINGS).splitlines()]
        flags = ["--variant=apt", "--architectures=amd64", f"--include={','.join(_PACKAGES)}", *settings]
        flags += [f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "locale")]
        flags.append(f"--setup-hook={_SMALL_INITRAMFS}")
        output_of("unshare", "--mount", "mmdebstrap", *flags, self.suite, staged)  # Its mounts stay off the host.
        (staged / "etc/apt/apt.conf.d/99mmdebstrap").unlink(missing_ok=True)
        staged.rename(self.tree)

    def _make_disk(self) -> None:
        say(f"Making {self.disk}")
        self._add_python_packages()
        binaries = tools.reference.binaries()
        shutil.copytree(binaries, self.tree / "opt/conda" / binaries.parent.name / "bin", dirs_exist_ok=True)
        if not self.key.exists():
            output_of("ssh-keygen", "-t", "ed25519", "-N", "", "-C", "matrix", "-f", self.key)
        shutil.copy(self.key.with_suffix(".pub"), self.tree / "etc/ssh/matrix.pub")
        for name, text in _FILES.items():
            (self.tree / name).write_text(text)
        self.run(_CONFIGURE)
        staged = self._folder / "staged.img"
        staged.unlink(missing_ok=True)
        output_of("mkfs.ext4", "-q", "-d", self.tree, staged, "16G")
        for outdated in sorted(self._folder.glob("disk-*.img"), key=lambda disk: disk.stat().st_mtime)[:-2]:
            outdated.unlink()
        staged.rename(self.disk)

    def _add_python_packages(self) -> None:
        uv = shutil.which("uv") or shutil.which("uv", path=CACHE.parent / "uv/bin")
        if not uv:
            raise MatrixError("uv is missing. Run `source scripts/environment` first")
        shutil.copy(uv, self.tree / "usr/local/bin/uv")
        project = self.tree / "tmp/project"
        for name in _PROJECT_FILES:
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, project / name)
        (project / "src/wherry/__init__.py").touch()
        # Until the guest's own files replace these, the tree reaches PyPI as the host does.
        authorities = ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt"
        shutil.copy(authorities, project / "authorities.pem")
        for name in ("etc/resolv.conf", "etc/hosts"):
            (self.tree / name).unlink(missing_ok=True)
            shutil.copy(Path("/", name), self.tree / name)
        self.run(_FILL_UV_CACHE)
