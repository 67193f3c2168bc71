"""A machine that kubeadm has prepared, with RSA keys and its usual flags, on which any part can be either project's."""

import json
import os
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml

from tests.e2e.machine import IMAGE, TIMEOUT, new_machine, until
from wherry.components import COMPONENTS
from wherry.host.cgroups import Cgroups
from wherry.kubelet.images import archives
from wherry.kubelet.layout import Layout
from wherry.kubelet.runtimes.preflight import cni_folder

ADDRESS, ETC, TOKEN = "192.168.7.2", "/etc/kubernetes", "abcdef.0123456789abcdef"
SANDBOX = "localhost/sandbox:1"
# The default route ends at a bridge without ports. The kubelet would rewrite these settings, which hold for the whole
# machine, unless they already read as it wants.
_ISOLATE = f"""
    mkdir /run/etc /run/work; mount -t overlay overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/work /etc
    mount -t tmpfs tmpfs /var/log
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        file=$(mktemp -p /run); echo ${{setting#*=}} > $file; mount --bind $file /proc/sys/${{setting%=*}}
    done
    mount --make-rshared /
    ip link add eth0 up type bridge; ip address add {ADDRESS}/24 dev eth0; ip route add default dev eth0
    echo 1 > /proc/sys/net/ipv4/ip_forward
"""
_CONTAINERD = f"""
    version = 2
    root = "{{folder}}/containerd"
    disabled_plugins = ["io.containerd.internal.v1.opt"]
    [plugins."io.containerd.grpc.v1.cri"]
    sandbox_image = "{SANDBOX}"
    restrict_oom_score_adj = true
    cni = {{{{bin_dir = "{{cni}}", conf_dir = "{{folder}}/cni"}}}}
"""
_COREFILE = f"""cluster.local {{
    bind {ADDRESS}
    kubernetes cluster.local {{
        kubeconfig {ETC}/super-admin.conf
    }}
}}"""
_KUBEADM = [
    {
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": ADDRESS},
        "bootstrapTokens": [{"token": TOKEN}],
        "nodeRegistration": {"criSocket": "unix:///run/containerd/containerd.sock"},
    },
    {"kind": "ClusterConfiguration", "kubernetesVersion": "v1.34.3", "networking": {"podSubnet": "10.244.0.0/16"}},
]


class KubeadmHost:
    def __init__(self, machine, stack, binaries, coredns):
        self.machine, self.folder, self._stack, self._coredns = machine, machine.folder, stack, coredns
        self.upstream, self.wherry, self._running = binaries, machine.folder / "links", {}
        self.root = self.folder / "kubelet"
        self.cgroup = Layout(self.root / "wherry").cgroup
        self.wherry.mkdir()
        for component in COMPONENTS:
            (self.wherry / component.upstream).symlink_to(Path(sys.executable).with_name("wherry"))
        machine.environment["KUBECONFIG"] = f"{ETC}/super-admin.conf"

    def write(self, name, text):
        (path := self.folder / name).parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    def start(self, program, *words):
        log = self._stack.enter_context((self.folder / f"{Path(program).name}.log").open("w"))
        process = self.machine.background(program, *words, stdout=log, stderr=subprocess.STDOUT)
        self._running[Path(program).name] = self._stack.enter_context(process)

    def stop(self, name):
        """nsenter passes no signal on, so it goes to the program below it."""
        process = self._running.pop(name)
        os.kill(int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()), signal.SIGTERM)
        assert process.wait(TIMEOUT) == 0, self.log(name)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def until(self, condition):
        """Gives up at once if a part has stopped."""

        def watched():
            for name, process in self._running.items():
                assert process.poll() is None, self.log(name)[-3000:]
            return condition()

        return until(watched)

    def succeeds(self, *command):
        return self.machine.attempt(*command).returncode == 0

    def kubeadm(self, line):
        return self.machine.run("kubeadm", *line.split(), "--config", self.folder / "kubeadm.yaml")

    def prepare(self):
        self.machine.run("sh", "-ec", _ISOLATE)
        version = {"apiVersion": "kubeadm.k8s.io/v1beta4"}
        self.write("kubeadm.yaml", yaml.safe_dump_all(version | each for each in _KUBEADM))
        for phase in ("certs all", "kubeconfig all", "etcd local", "control-plane all"):
            self.kubeadm(f"init phase {phase}")
        self.write("proxy.conf", self.kubeadm("kubeconfig user --client-name system:kube-proxy"))

    def from_manifest(self, maker, name, *more):
        manifest = yaml.safe_load(self.machine.run("cat", f"{ETC}/manifests/{name}.yaml"))
        # This etcd is older than the one that kubeadm expects.
        flags = manifest["spec"]["containers"][0]["command"][1:]
        too_new = ("--feature-gates", "--watch-progress") if name == "etcd" else ()
        self.start(maker / name, *(flag for flag in flags if not flag.startswith(too_new)), *more)

    def start_runtime(self):
        addresses = {"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}
        network = {"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]}
        self.write("cni/pods.conflist", json.dumps(network))
        config = self.write("containerd.toml", _CONTAINERD.format(folder=self.folder, cni=cni_folder()))
        self.start("containerd", "--config", config)
        busybox, tini = map(archives.static_program, ("busybox", "tini-static"))
        self.until(lambda: self.succeeds("ctr", "--connect-timeout=1s", "version"))
        for archive in (
            archives.sandbox_archive(SANDBOX, tini, busybox),
            archives.image_archive(f"docker.io/library/{IMAGE}", [archives.busybox_layer(busybox)]),
        ):
            (self.folder / "image.tar").write_bytes(archive)
            self.machine.run("ctr", "--namespace=k8s.io", "images", "import", self.folder / "image.tar")

    def start_node(self, maker):
        """With kubeadm's own config files, and a bootstrap token."""
        printed = self.machine.run(
            *shlex.split("kubeadm config print init-defaults --component-configs"),
            "KubeletConfiguration,KubeProxyConfiguration",
        )
        configs = {each["kind"]: each for each in yaml.safe_load_all(printed)}
        kubelet = configs["KubeletConfiguration"] | {
            "cgroupDriver": "cgroupfs",
            "cgroupRoot": self.cgroup,
            "clusterDNS": [ADDRESS],
            "evictionHard": {"memory.available": "10Mi"},
            "failSwapOn": False,
            "imageGCHighThresholdPercent": 100,
            "oomScoreAdj": 0,
            "resolvConf": "/dev/null",
            "serverTLSBootstrap": True,
            "staticPodPath": "",
            "volumePluginDir": "/var/lib/volume-plugins",
        }
        proxy = configs["KubeProxyConfiguration"] | {
            "clusterCIDR": "10.244.0.0/16",
            "mode": "nftables",
            "oomScoreAdj": 0,
        }
        proxy["clientConnection"]["kubeconfig"] = str(self.folder / "proxy.conf")
        proxy["conntrack"]["maxPerCore"] = 0  # The table's size holds for the whole machine.
        bootstrap = yaml.safe_load((self.folder / "proxy.conf").read_text())
        bootstrap["users"][0]["user"] = {"token": TOKEN}
        self.start(
            maker / "kubelet",
            *("--config", self.write("kubelet.yaml", json.dumps(kubelet))),
            *("--bootstrap-kubeconfig", self.write("bootstrap.conf", json.dumps(bootstrap))),
            *("--kubeconfig", self.folder / "kubelet.conf", "--node-ip", ADDRESS),
            *(["--root-dir", self.root] if maker == self.wherry else []),
        )
        self.start(maker / "kube-proxy", "--config", self.write("proxy.yaml", json.dumps(proxy)))
        self.start(self._coredns, "-conf", self.write("Corefile", _COREFILE))

    def make_cgroup(self):
        """Upstream's kubelet wants its root in every hierarchy."""
        root = Path("/sys/fs/cgroup")
        for hierarchy in [root] if Cgroups().is_unified else {path.resolve() for path in root.iterdir()}:
            (group := hierarchy / self.cgroup[1:]).mkdir()
            for name in ("cpuset.cpus", "cpuset.mems") if hierarchy.name == "cpuset" else ():
                (group / name).write_text((hierarchy / name).read_text())


@contextmanager
def new_kubeadm_host(folder, binaries, coredns):
    host = None
    try:
        with new_machine(folder, binaries / "kubectl") as machine, ExitStack() as stack:
            host = KubeadmHost(machine, stack, binaries, coredns)
            stack.callback(Cgroups().kill, host.cgroup)
            host.make_cgroup()
            host.prepare()
            yield host
    finally:
        if host:
            Cgroups().remove(host.cgroup)
