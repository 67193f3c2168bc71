"""A CSI driver and a device plugin. `python -m tests.e2e.drivers csi|device KUBELET_DIR WORK_DIR` runs one."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

from wherry.api.codecs.protobuf_fields import Fields, pack
from wherry.host import mounts
from wherry.wire.grpc import Connection, serving

DRIVER, RESOURCE = "folders.example.com", "example.com/widget"


def answering(reply):
    async def answer(request):
        return reply(Fields(request)) or b""

    return answer


async def csi(kubelet, work):
    def logged(name, act):
        def call(request):
            with (work / "calls").open("a") as calls:
                print(name, file=calls)
            act(request)

        return answering(call)

    def publish(request):
        (work / "volume/context").write_text(json.dumps(request.mapping(8) | request.mapping(7)))
        (work / "secrets").write_text(json.dumps(request.mapping(7)))
        if not mounts.is_mounted(target := Path(request.text(4))):
            target.mkdir()
            mounts.bind(Path(request.text(3) or work / "volume"), target)
        mode = "ro" if (work / "broken").exists() else "rw"
        subprocess.run(["mount", "-o", f"remount,bind,{mode}", target], check=True)

    def info(_request):
        most = int((work / "most").read_text()) if (work / "most").exists() else 0
        return pack({1: "id-7", 2: most, 3: pack({1: {"example.com/zone": "a"}})})

    actions = {
        "NodeStageVolume": lambda request: mounts.bind(work / "volume", Path(request.text(3))),
        "NodeUnstageVolume": lambda request: mounts.unmount_all(Path(request.text(2))),
        "NodePublishVolume": publish,
        "NodeUnpublishVolume": lambda request: mounts.unmount_all(Path(request.text(2))),
    }
    methods = {f"/csi.v1.Node/{name}": logged(name, act) for name, act in actions.items()} | {
        "/csi.v1.Node/NodeGetInfo": answering(info),
        "/csi.v1.Node/NodeGetCapabilities": answering(lambda _: pack({1: pack({1: pack({1: 1})})})),
        "/pluginregistration.Registration/GetInfo": answering(
            lambda _: pack({1: "CSIPlugin", 2: DRIVER, 4: ["1.0.0"]})
        ),
        "/pluginregistration.Registration/NotifyRegistrationStatus": answering(lambda _: b""),
    }
    (work / "volume").mkdir()
    async with serving(kubelet / "plugins_registry/folders.sock", methods):
        await asyncio.Event().wait()


async def device(kubelet, _work):
    async def list_and_watch(_request):
        health = {"a": "Healthy", "b": "Unhealthy", "c": "Healthy"}
        yield pack({1: [pack({1: name, 2: state}) for name, state in health.items()]})
        await asyncio.Event().wait()

    def allocate(request):
        node = pack({1: "/dev/widget", 2: "/dev/zero", 3: "r"})
        return pack({1: pack({1: {"WIDGETS": ",".join(request.message(1).texts(1))}, 3: node})})

    methods = {
        "/v1beta1.DevicePlugin/ListAndWatch": list_and_watch,
        "/v1beta1.DevicePlugin/Allocate": answering(allocate),
        "/v1beta1.DevicePlugin/GetDevicePluginOptions": answering(lambda _: b""),
    }
    async with serving(kubelet / "device-plugins/widget.sock", methods):
        with Connection(kubelet / "device-plugins/kubelet.sock") as node:
            await node.send("/v1beta1.Registration/Register", pack({1: "v1beta1", 2: "widget.sock", 3: RESOURCE}))
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run({"csi": csi, "device": device}[sys.argv[1]](*map(Path, sys.argv[2:])))
