"""A machine for real containers: namespaces of its own, with no route out, and a wherry cluster in them."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from functools import cache
from glob import escape, glob
from pathlib import Path

from wherry.host.cgroups import Cgroups
from wherry.kubelet.images import archives, ctr
from wherry.kubelet.layout import Layout

ROOT = Path(__file__).parents[2]
IMAGE = "busybox:1"
TIMEOUT = 90  # Seconds.
_FORWARDING = (
    "ipv4/ip_forward",
    "ipv4/conf/all/accept_redirects",
    "ipv6/conf/all/forwarding",
    "ipv6/conf/lo/accept_ra",
)
_PREPARE = "mount -t tmpfs tmpfs /run && mount -t tmpfs tmpfs /var/lib && ip link set lo up && hostname alpha"


def until(condition, seconds=TIMEOUT):
    """The first true value of `condition`, for which a key, an item or a file may be missing for a while."""
    deadline, outcome = time.monotonic() + seconds, None
    while (began := time.monotonic()) < deadline:
        try:
            if outcome := condition():
                return outcome
        except (LookupError, FileNotFoundError) as error:
            outcome = error
        time.sleep(min(0.05 + 2 * (time.monotonic() - began), 0.5))  # A costly look must leave the CPU to others.
    raise AssertionError(f"the condition on line {condition.__code__.co_firstlineno} never held: {outcome!r}")


@cache
def busybox_archive():
    layer = archives.busybox_layer(archives.static_program("busybox"))
    return archives.image_archive(f"docker.io/library/{IMAGE}", [layer])


class Machine:
    def __init__(self, folder, kubectl, init):
        self.folder, self._kubectl, self._init = folder, kubectl, init
        self.data = folder / ("a-data-directory-whose-path-is-too-long-for-a-socket" * 2)
        self.layout = Layout(self.data / "node")
        self.environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{kubectl.parent}:{os.environ['PATH']}:/usr/sbin:/sbin",
            "WHERRY_DATA_DIR": str(self.data),
            "KUBECONFIG": str(self.data / "kubeconfig"),
            "KUBECACHEDIR": str(folder / "cache"),
            "SSL_CERT_FILE": os.devnull,  # To read the public authorities takes a tenth of each start.
            "NO_PROXY": "*",
            "no_proxy": "*",
        }

    def _inside(self, command):
        entry = ["nsenter", f"--target={self._init}", "--mount", "--net", "--pid", "--ipc", "--uts", f"--wd={ROOT}"]
        return [*entry, *map(str, command)]

    def attempt(self, *command, stdin=""):
        return subprocess.run(
            self._inside(command), input=stdin, capture_output=True, text=True, env=self.environment, timeout=TIMEOUT
        )

    def run(self, *command, stdin=""):
        result = self.attempt(*command, stdin=stdin)
        assert result.returncode == 0, f"{command}: {result.stdout}{result.stderr}"
        return result.stdout

    @contextmanager
    def background(self, *command, **streams):
        with subprocess.Popen(
            self._inside(command), env=self.environment, text=True, start_new_session=True, **streams
        ) as process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)

    @contextmanager
    def programs(self, folder, scripts):
        """Give the machine further programs in /usr/sbin for the length of the block."""
        folder.mkdir()
        for name, text in scripts.items():
            (folder / name).write_text(text)
            (folder / name).chmod(0o755)
        self.run("mount", "-t", "overlay", "-o", f"lowerdir={folder}:/usr/sbin", "overlay", "/usr/sbin")
        try:
            yield
        finally:
            self.run("umount", "--lazy", "/usr/sbin")

    @contextmanager
    def own_devices(self, folder):
        """Give the machine a copy of /dev for the length of the block. The real one is the host's too."""
        script = 'mkdir "$0"; mount -t tmpfs tmpfs "$0"; cp -ax /dev/. "$0"; mount --bind "$0" /dev; umount "$0"'
        self.run("sh", "-ec", script, folder)
        try:
            yield
        finally:
            self.run("umount", "--lazy", "/dev")

    def kubectl(self, *arguments, stdin=""):
        return self.run("kubectl", *arguments, stdin=stdin)

    def up(self, **settings):
        (self.folder / "config.yaml").write_text(json.dumps(settings))
        self.run("wherry", "up", "--detach", "--runtime", "containerd", "--config", self.folder / "config.yaml")

    def load_busybox(self):
        """Give the first node the usual image. It costs much less than `wherry image pack`, which serves every node."""
        archive = self.folder / "busybox.tar"
        archive.write_bytes(busybox_archive())
        address = self.layout.shortcut / "containerd.sock"
        command = ("ctr", "--address", address, "--namespace", ctr.NAMESPACE, "images", "import")
        self.run(*command, "--snapshotter", ctr.snapshotter(self.layout.containerd), archive)

    def pack_busybox(self, tag=IMAGE, *flags):
        (self.folder / "nothing").mkdir(exist_ok=True)
        self.run("wherry", "image", "pack", self.folder / "nothing", "--busybox", "--tag", tag, *flags)

    def stop_wherry(self, how):
        pid = (self.data / "wherry.pid").read_text().strip()
        self.run("kill", f"-{how}", pid)
        until(lambda: not Path(f"/proc/{self._init}/root/proc/{pid}").exists())

    def layouts(self):
        """Of every node that a test may have."""
        enclosed = (self.data / "nodes" / f"node-{number}" for number in (2, 3))
        return [self.layout, *map(Layout, (*enclosed, *self.folder.glob("hosts/*/node")))]

    def traces(self):
        """All that a cluster may leave on a machine."""
        saved = self.run("sh", "-c", "iptables-nft-save; iptables-legacy-save; nft list tables").splitlines()
        rules = [line for line in saved if line.startswith("-A") or "wherry" in line.lower()]
        return {
            "mounts": self.run("findmnt", "--raw", "--noheadings", "--output", "TARGET").splitlines(),
            "links": [link["ifname"] for link in json.loads(self.run("ip", "-json", "link"))],
            "rules": rules,
            "forwarding": self.run("cat", *(f"/proc/sys/net/{name}" for name in _FORWARDING)).split(),
            "routes": self.run("ip", "-4", "route", "show", "table", "all").splitlines(),
            "cgroups": [
                str(path)
                for layout in self.layouts()
                for depth in ("", "*/")
                for path in Path("/sys/fs/cgroup").glob(depth + layout.name)
            ],
            "processes": sorted(self.run("ps", "-e", "-o", "comm=").split()),
        }

    def traces_of(self, uid):
        """The files, mounts and cgroups that bear a pod's UID."""
        folders = [self.layout.pods, self.layout.logs, *Path("/sys/fs/cgroup").glob(f"*/{self.layout.name}")]
        patterns = [f"{escape(str(folder))}/{depth}*{uid}" for folder in folders for depth in ("", "*/")]
        found = [path for each in patterns for path in glob(each)]  # noqa: PTH207 - Path's fails if a folder goes.
        return found + [line for line in Path(f"/proc/{self._init}/mounts").read_text().splitlines() if uid in line]

    @contextmanager
    def api(self):
        """Quicker than a kubectl for each call."""
        path = Path(f"/proc/{self._init}/root/run/api.sock")
        command = ("kubectl", "proxy", "--unix-socket=/run/api.sock", "--reject-paths=^$")  # Or it refuses exec.
        with self.background(*command, stdout=subprocess.PIPE) as proxy:
            proxy.stdout.readline()
            try:
                yield Api(path)
            finally:
                path.unlink()


class Api:
    def __init__(self, path):
        self.path = path

    def exchange(self, method, path, body=None, content_type="application/json"):
        with closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(str(self.path))
            connection.request(method, path, json.dumps(body) if body else None, {"Content-Type": content_type})
            reply = connection.getresponse()
            return reply, reply.read().decode()

    def __call__(self, method, path, body=None, content_type="application/json"):
        """A refusal raises LookupError."""
        reply, text = self.exchange(method, path, body, content_type)
        if reply.status >= 400:
            raise LookupError(text)
        return json.loads(text) if "json" in reply.getheader("Content-Type", "") else text


@contextmanager
def new_machine(folder, kubectl):
    """When its first process ends, the kernel ends all others, and the mounts and links. Only cgroups outlive it."""
    namespaces = ["--mount", "--net", "--pid", "--ipc", "--uts", "--fork", "--mount-proc", "--kill-child"]
    first = ["tini-static", "--", "sh", "-c", f"PATH=$PATH:/usr/sbin; {_PREPARE} && echo && exec cat"]
    with subprocess.Popen(["unshare", *namespaces, *first], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        init = Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text().strip()
        machine = Machine(folder, kubectl, init)
        try:
            yield machine
        finally:
            for layout in machine.layouts():
                Cgroups().kill(layout.cgroup)
    for layout in machine.layouts():
        Cgroups().remove(layout.cgroup)
