"""Several hosts on one test machine, which routes between their links."""

import json
import shlex
from dataclasses import dataclass

from tests.e2e.machine import IMAGE, Machine


@dataclass
class Host:
    machine: Machine
    name: str
    address: str

    @property
    def data(self):
        return self.machine.folder / "hosts" / self.name

    def command(self, *words):
        return ["nsenter", f"--net=/run/netns/{self.name}", "env", f"WHERRY_DATA_DIR={self.data}", *words]

    def wherry(self, line, *more):
        return self.machine.run(*self.command("wherry", *shlex.split(line), *more))

    def config(self, **settings):
        (path := self.machine.folder / f"{self.name}.yaml").write_text(json.dumps(settings))
        return path

    def join(self, join_command, *more):
        self.wherry(join_command.removeprefix("wherry "), "--detach", "--node-name", self.name, *more)

    def pack_busybox(self, tag=IMAGE):
        (self.machine.folder / "nothing").mkdir(exist_ok=True)
        return self.wherry("image pack --busybox --tag", tag, self.machine.folder / "nothing")

    def log(self):
        return (self.data / "wherry.log").read_text()


def new_host(machine, name, link, number):
    """Hosts with the same `link` are neighbours."""
    bridge, network = f"link{link}", f"192.168.{link}"
    script = f"""
        ip link show {bridge} || {{ ip link add {bridge} up type bridge; ip address add {network}.1/24 dev {bridge}; }}
        echo 1 > /proc/sys/net/ipv4/ip_forward
        ip netns add {name} && ip link add to-{name} master {bridge} up type veth peer name eth0 netns {name}
        ip -n {name} address add {network}.{number}/24 dev eth0
        ip -n {name} link set eth0 up && ip -n {name} link set lo up && ip -n {name} route add default via {network}.1
    """
    machine.run("sh", "-ec", script)
    return Host(machine, name, f"{network}.{number}")
