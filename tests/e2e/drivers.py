"""Small drivers. `python -m tests.e2e.drivers csi|device|dra KUBELET_DIR WORK_DIR` runs one.

Each notes its calls in `WORK_DIR/calls`. A file there that is named after a method makes it answer `nonsense`, or
fail with the status that the file names.
"""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

from wherry.api.codecs.protobuf_fields import Fields, pack
from wherry.host import mounts
from wherry.wire.grpc import Connection, GrpcError, serving

DRIVER, RESOURCE, DRA_DRIVER = "folders.example.com", "example.com/widget", "gadgets.example.com"


def answering(reply):
    async def answer(request):
        return reply(Fields(request)) or b""

    return answer


def service(work, prefix, replies):
    def method(name, reply):
        async def answer(request):
            with (work / "calls").open("a") as calls:
                print(name, file=calls)
            match (work / name).read_text() if (work / name).exists() else "":
                case "":
                    pass
                case "nonsense":
                    return b"\x0a\x02\xff\xff"
                case status:
                    raise GrpcError(status, "as the test wants")
            return reply(Fields(request)) or b""

        return answer

    return {f"/{prefix}/{name}": method(name, reply) for name, reply in replies.items()}


def registration(work, kind, name, version):
    return {
        "/pluginregistration.Registration/GetInfo": answering(lambda _: pack({1: kind, 2: name, 4: [version]})),
        "/pluginregistration.Registration/NotifyRegistrationStatus": answering(lambda _: (work / "registered").touch()),
    }


async def csi(kubelet, work):
    def stage(request):
        flags = request.message(4).message(2).texts(2)
        (work / "staged").write_text(json.dumps({"secrets": request.mapping(5), "flags": flags}))
        if not mounts.is_mounted(staging := Path(request.text(3))):
            mounts.bind(work / "volume", staging)

    def publish(request):
        target = Path(request.text(4))
        if request.message(5).blobs(1):  # It is asked for a block device, and any device will do.
            target.touch()
            mounts.bind(Path("/dev/zero"), target)
            return
        (work / "volume/context").write_text(json.dumps(request.mapping(8) | request.mapping(7)))
        (work / "secrets").write_text(json.dumps(request.mapping(7)))
        if not mounts.is_mounted(target):
            target.mkdir()
            mounts.bind(Path(request.text(3) or work / "volume"), target)
        mode = "ro" if (work / "broken").exists() else "rw"
        subprocess.run(["mount", "-o", f"remount,bind,{mode}", target], check=True)

    def expand(request):
        asked = {"bytes": request.message(3).number(1), "secrets": request.mapping(6)}
        (work / "expanded").write_text(json.dumps(asked))

    def info(_request):
        most = int((work / "most").read_text()) if (work / "most").exists() else 0
        return pack({1: "id-7", 2: most, 3: pack({1: {"example.com/zone": "a"}})})

    actions = {
        "NodeStageVolume": stage,
        "NodeUnstageVolume": lambda request: mounts.unmount_all(Path(request.text(2))),
        "NodePublishVolume": publish,
        "NodeUnpublishVolume": lambda request: mounts.unmount_all(Path(request.text(2))),
        "NodeExpandVolume": expand,
    }
    capabilities = pack({1: [pack({1: pack({1: number})}) for number in (1, 2, 3)]})
    usage = pack({1: [pack({1: 70, 2: 100, 3: 30, 4: 1}), pack({1: 7, 2: 10, 3: 3, 4: 2})]})
    methods = service(work, "csi.v1.Node", actions) | {
        "/csi.v1.Node/NodeGetInfo": answering(info),
        "/csi.v1.Node/NodeGetCapabilities": answering(lambda _: capabilities),
        "/csi.v1.Node/NodeGetVolumeStats": answering(lambda _: usage),
    }
    (work / "volume").mkdir()
    async with serving(
        kubelet / "plugins_registry/folders.sock", methods | registration(work, "CSIPlugin", DRIVER, "1.0.0")
    ):
        await asyncio.Event().wait()


async def device(kubelet, _work):
    async def list_and_watch(_request):
        health = {"a": "Healthy", "b": "Unhealthy", "c": "Healthy"}
        topology = pack({1: pack({1: 1})})
        yield pack({1: [pack({1: name, 2: state, 3: topology}) for name, state in health.items()]})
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


async def dra(kubelet, work):
    def for_the_claim(result):
        return lambda request: pack({1: pack({1: request.message(1).text(2), 2: result})})

    async def health(_request):
        yield pack({1: pack({1: pack({1: "alpha", 2: "one"}), 2: 2, 4: 3600, 5: "too hot"})})
        await asyncio.Event().wait()

    edits = {"env": ["GADGET=one"], "deviceNodes": [{"path": "/dev/gadget", "hostPath": "/dev/zero"}]}
    spec = {"cdiVersion": "0.5.0", "kind": "example.com/gadget", "devices": [{"name": "one", "containerEdits": edits}]}
    Path("/run/cdi").mkdir(exist_ok=True)
    Path("/run/cdi/gadgets.json").write_text(json.dumps(spec))

    prepared = pack({1: pack({1: ["gadget"], 2: "alpha", 3: "one", 4: ["example.com/gadget=one"]})})
    actions = {"NodePrepareResources": for_the_claim(prepared), "NodeUnprepareResources": for_the_claim(b"")}
    methods = service(work, "k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin", actions)
    methods["/v1alpha1.DRAResourceHealth/NodeWatchResources"] = health
    methods |= registration(work, "DRAPlugin", DRA_DRIVER, "v1.DRAPlugin")
    async with serving(kubelet / "plugins_registry/gadgets.sock", methods):
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run({"csi": csi, "device": device, "dra": dra}[sys.argv[1]](*map(Path, sys.argv[2:])))
