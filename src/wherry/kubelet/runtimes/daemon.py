"""Configures, starts and supervises wherry's own containerd."""

import asyncio
import json
import logging
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from wherry.host import facts, processes
from wherry.host.profile import HostProfile
from wherry.kubelet.container.runtime import RuntimeFailure
from wherry.kubelet.cri import messages as m
from wherry.kubelet.cri.client import Cri
from wherry.kubelet.images import ctr
from wherry.kubelet.images.archives import sandbox_archive, static_program
from wherry.kubelet.images.references import SANDBOX_IMAGE
from wherry.kubelet.layout import Layout
from wherry.kubelet.runtimes import labelling, no_cgroups
from wherry.kubelet.runtimes.oci import default_runtime
from wherry.kubelet.runtimes.preflight import cni_folder
from wherry.kubelet.settings import ImageRegistry, NodeSettings
from wherry.tasks import Tasks

log = logging.getLogger(__name__)
_CRI = 'plugins."io.containerd.grpc.v1.cri"'
_TRANSFER = 'plugins."io.containerd.transfer.v1.local"'
_UNUSED_PLUGINS = ("internal.v1.opt", *(f"snapshotter.v1.{name}" for name in ("aufs", "btrfs", "devmapper", "zfs")))
_START_SECONDS = 60


class Containerd:
    def __init__(self, layout: Layout, cri: Cri, tasks: Tasks) -> None:
        self._layout = layout
        self._cri = cri
        self._tasks = tasks
        self._config = layout.containerd / "config.toml"
        self._log = layout.containerd / "containerd.log"

    async def start(self, settings: NodeSettings) -> None:
        """Start containerd, or adopt one that runs.

        If its settings have changed it is restarted, which affects no container.
        """
        if not _may_lower_oom_scores() and not HostProfile.current().is_rootless:
            log.warning("wherry lacks CAP_SYS_RESOURCE, so no container gets an OOM score below wherry's own")
        if obstacle := labelling.obstacle():
            log.warning("%s", obstacle)
        if self._configure(settings):
            await self.stop()
        pid = await self.ensure_running()
        await self._load_sandbox_image()
        for archive in self._layout.waiting_images():
            await ctr.import_archive(self._layout.socket, archive)
            archive.unlink()
        await self._end_stray_shims()
        self._tasks.spawn(self._supervise(pid), "supervisor of containerd")

    async def stop(self) -> None:
        for pid in processes.processes_with("--config", str(self._config)):
            await processes.end(pid, 5)

    async def ensure_running(self) -> int:
        pid = next(iter(processes.processes_with("--config", str(self._config))), None) or self._spawn()
        exited = asyncio.create_task(processes.exit_of(pid))
        try:
            for attempt in range(_START_SECONDS * 10):
                with suppress(RuntimeFailure):
                    await self._cri.call(m.StatusRequest(), m.StatusResponse)
                    return pid
                if (await asyncio.wait([exited], timeout=min(0.01 * attempt, 0.1)))[0]:
                    break
        finally:
            exited.cancel()
        raise RuntimeFailure(f"containerd did not start: {self._last_log_line()} (see {self._log})")

    def _last_log_line(self) -> str:
        return "".join(self._log.read_text(errors="replace").splitlines()[-1:])

    def _spawn(self) -> int:
        program = processes.find_program("containerd")
        if not program:
            raise RuntimeFailure("containerd is not installed. Run `wherry doctor --fix`")
        self._layout.shortcut.unlink(missing_ok=True)
        self._layout.shortcut.symlink_to(self._layout.containerd)
        # A shim writes a file there for each `exec`, and a logout removes the folder.
        outside_session = ("env", "-u", "XDG_RUNTIME_DIR")
        command = [*outside_session, *labelling.entry(), program, "--config", str(self._config)]
        return processes.start_daemon(command, self._log)

    async def _supervise(self, pid: int) -> None:
        while True:
            with self._tasks.idle():
                await processes.exit_of(pid)
            log.warning("containerd has stopped, and is being started again")
            try:
                pid = await self.ensure_running()
            except (RuntimeFailure, OSError) as error:
                log.error("%s", error)
                await self._tasks.sleep(5)

    async def _end_stray_shims(self) -> None:
        """End the shims that belong to no sandbox.

        containerd loses track of a shim if wherry dies while it starts one.
        """
        known = {sandbox.id for sandbox in await self._cri.sandboxes({})}
        for pid, arguments in shims_of(self._layout).items():
            if known.isdisjoint(arguments) and not processes.has_children(pid):
                await processes.end(pid, 0)

    async def _load_sandbox_image(self) -> None:
        if await self._cri.image(SANDBOX_IMAGE):
            return
        tini = static_program("tini-static")
        busybox = static_program("busybox")
        if not tini or not busybox:
            raise RuntimeFailure("the sandbox image is made of tini and busybox-static. Run `wherry doctor --fix`")
        await ctr.import_archive(self._layout.socket, sandbox_archive(SANDBOX_IMAGE, tini, busybox))

    def _configure(self, settings: NodeSettings) -> bool:
        """Write the configuration, and tell whether containerd's own file has changed. It reads the others afresh."""
        home = self._layout.containerd
        shutil.rmtree(home / "registries", ignore_errors=True)
        for host, registry in settings.registries.items():
            _write(home / "registries" / ("_default" if host == "*" else host) / "hosts.toml", _hosts(host, registry))
        network = home / "cni" / "10-wherry.conflist"
        if settings.pod_cidr:
            _write(network, json.dumps(_network(self._layout, settings), indent=2))
        else:  # Until the node has a range, only pods on the host's network can start.
            network.unlink(missing_ok=True)
        return _write(self._config, _toml(_tables(self._layout, settings)))


def shims_of(layout: Layout) -> dict[int, list[str]]:
    return processes.processes_with("-address", str(layout.shortcut / layout.socket.name))


def _tables(layout: Layout, settings: NodeSettings) -> Iterator[tuple[str, Mapping[str, object]]]:
    home, profile = layout.containerd, HostProfile.current()
    unused = [f"io.containerd.{name}" for name in _UNUSED_PLUGINS]
    yield "", {"version": 2, "root": home / "root", "state": layout.containerd_state, "disabled_plugins": unused}
    yield "grpc", {"address": layout.shortcut / layout.socket.name}
    yield "debug", {"level": "warn"}
    cri = {
        "sandbox_image": SANDBOX_IMAGE,
        "restrict_oom_score_adj": not _may_lower_oom_scores(),
        "netns_mounts_under_state_dir": True,
        "enable_cdi": True,
        "enable_selinux": labelling.labels_containers(),
        **({"disable_apparmor": True} if profile.is_rootless else {"disable_hugetlb_controller": False}),
    }
    yield _CRI, cri
    snapshotter = ctr.snapshotter(home)
    yield f"{_CRI}.containerd", {"snapshotter": snapshotter}
    # From 1.7 on, containerd unpacks only for the snapshotters that it is told of, and may claim the host's NRI socket.
    yield f"[{_TRANSFER}.unpack_config]", {"platform": f"linux/{facts.architecture()}", "snapshotter": snapshotter}
    yield 'plugins."io.containerd.nri.v1.nri"', {"disable": True}
    if settings.has_own_network:  # Otherwise containerd looks where every CNI installs itself.
        primary = {"ip_pref": "ipv6"} if ":" in settings.pod_cidr.partition(",")[0] else {}
        yield f"{_CRI}.cni", {"bin_dir": cni_folder() or "", "conf_dir": home / "cni", **primary}
    yield f"{_CRI}.registry", {"config_path": home / "registries"}
    for handler, program in {"runc": default_runtime() or "runc", **settings.runtime_handlers}.items():
        table = f"{_CRI}.containerd.runtimes.{json.dumps(handler)}"
        is_shim = program.startswith("io.containerd.")
        yield table, {"runtime_type": program if is_shim else "io.containerd.runc.v2"}
        if not is_shim:
            binary = program if profile.has_cgroups else no_cgroups.wrapper(program, home / "handlers" / handler)
            yield f"{table}.options", {"BinaryName": binary, "Root": layout.containerd_state / "handlers" / handler}


def _may_lower_oom_scores() -> bool:
    capabilities = int(Path("/proc/self/status").read_text().partition("CapEff:")[2].split()[0], 16)
    return bool(capabilities & 1 << 24) and not HostProfile.current().is_rootless  # CAP_SYS_RESOURCE


def _network(layout: Layout, settings: NodeSettings) -> Mapping[str, object]:
    """Return the CNI configuration.

    Each pod has a link of its own to the node, not a bridge: so the firewall sees every packet, and who sent it.
    """
    first, *more = settings.pod_cidrs
    addresses = {"type": "host-local", "subnet": first, "dataDir": str(layout.directory / "addresses")}
    # The plugin puts the range of `subnet` before those of `ranges`.
    further = {"ranges": [[{"subnet": each}] for each in more]} if more else {}
    routes = [{"dst": "::/0" if ":" in each else "0.0.0.0/0"} for each in settings.pod_cidrs]
    link = {"type": "ptp", "mtu": settings.pod_mtu, "ipam": {**addresses, **further, "routes": routes}}
    return {"cniVersion": "0.4.0", "name": layout.name, "plugins": [link]}


def _hosts(host: str, registry: ImageRegistry) -> str:
    trust = {"ca": registry.ca_file} if registry.ca_file else {}
    server = {"server": f"http://{host}"} if registry.plain_http and host != "*" else {}
    pulling = {"capabilities": ["pull", "resolve"], **trust}
    mirrors = [(f"host.{json.dumps(mirror)}", pulling) for mirror in registry.mirrors]
    return _toml([("", server | trust), *(mirrors or [("host", {})])])


def _toml(tables: Iterable[tuple[str, Mapping[str, object]]]) -> str:
    """Write tables as TOML. JSON's strings, numbers and lists are TOML's too."""
    lines = ["# wherry writes this file at each start."]
    for name, table in tables:
        lines += [f"[{name}]"] if name else []
        lines += [f"{key} = {json.dumps(value, default=str, ensure_ascii=False)}" for key, value in table.items()]
    return "\n".join([*lines, ""])


def _write(file: Path, text: str) -> bool:
    if file.exists() and file.read_text() == text:
        return False
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    return True
