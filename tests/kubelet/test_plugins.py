"""Drivers that hang, crash or answer nonsense."""

import asyncio
import sys
from contextlib import AsyncExitStack

import pytest

from wherry.api.codecs import json
from wherry.api.codecs.protobuf_fields import pack
from wherry.api.types.core import PersistentVolume
from wherry.clock import RealClock
from wherry.tasks import Tasks
from wherry.wire.grpc import serving

if sys.platform != "linux":
    pytest.skip("only Linux has real nodes", allow_module_level=True)

from wherry.kubelet.plugins.calls import DriverError, Endpoint
from wherry.kubelet.plugins.csi import CsiVolume
from wherry.kubelet.plugins.plugin_manager import PluginManager

REGISTRATION = "/pluginregistration.Registration"


async def hang(_request):
    await asyncio.Event().wait()


def replying(reply):
    async def answer(_request):
        return reply

    return answer


@pytest.mark.parametrize(
    ("method", "seconds", "cause"),
    [
        (hang, 0.01, "did not answer in time"),
        (replying(b"\x0a\x7f"), 60, "cannot be used"),
        (replying(pack({1: b"\xff"})), 60, "cannot be used"),
        (None, 60, "cannot reach"),
    ],
)
async def test_every_failure_names_the_driver(tmp_path, method, seconds, cause):
    async with AsyncExitStack() as stack:
        if method:
            await stack.enter_async_context(serving(tmp_path / "socket", {"/Node/Get": method}))
        with pytest.raises(DriverError, match=f"Get of the driver a.*{cause}"):
            await Endpoint("the driver a", tmp_path / "socket", "Node", seconds).ask("Get", {}, lambda r: r.text(1))


async def test_drivers_that_hang_keep_no_other_from_registering(tmp_path):
    hanging, all_hang, registered = set(), asyncio.Event(), asyncio.Event()

    class Handler:
        async def add(self, name, _socket, _versions):
            if name == "sound":
                registered.set()
                return
            hanging.add(name)
            if len(hanging) == 8:
                all_hang.set()
            await hang(None)

    def driver(name):
        methods = {"GetInfo": replying(pack({1: "Plugin", 2: name})), "NotifyRegistrationStatus": replying(b"")}
        return serving(tmp_path / name, {f"{REGISTRATION}/{key}": method for key, method in methods.items()})

    async with AsyncExitStack() as stack, asyncio.timeout(60):
        for number in range(8):
            await stack.enter_async_context(driver(f"stuck-{number}"))
        tasks = Tasks(RealClock())
        PluginManager(tasks, tmp_path, {"Plugin": Handler()})
        await all_hang.wait()
        await stack.enter_async_context(driver("sound"))
        stack.push_async_callback(tasks.stop)
        await registered.wait()


def test_an_azure_file_volume_goes_to_its_csi_driver_with_its_secret():
    share = {"secretName": "azure-storage-account-acme-secret", "shareName": "docs"}
    spec = {"azureFile": share, "claimRef": {"namespace": "team"}, "mountOptions": ["mfsymlinks"]}
    volume = CsiVolume.persistent(json.from_plain({"metadata": {"name": "pv"}, "spec": spec}, PersistentVolume), False)
    assert (volume.driver, volume.handle) == ("file.csi.azure.com", "#acme#docs#pv#team")
    assert (volume.stage_secret.namespace, volume.stage_secret.name) == ("team", share["secretName"])
    assert volume.mount_options == ("mfsymlinks",)


@pytest.mark.parametrize(
    ("difference", "policies"),
    [
        ({}, ["File", "ReadWriteOnceWithFSType"]),
        ({"fs_type": ""}, ["File"]),
        ({"access_modes": ("ReadWriteMany",)}, ["File"]),
        ({"read_only": True}, []),
        ({"is_block": True}, []),
    ],
)
def test_a_drivers_policy_says_which_volumes_are_given_to_the_group(difference, policies):
    usual = {"driver": "a", "handle": "b", "attributes": {}, "fs_type": "ext4", "read_only": False}
    volume = CsiVolume(publish_secret=None, **usual | difference)
    assert list(filter(volume.takes_group, ("File", "None", "ReadWriteOnceWithFSType"))) == policies
