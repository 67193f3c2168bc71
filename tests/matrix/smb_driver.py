"""A small CSI driver for SMB. `python -m tests.matrix.smb_driver KUBELET_DIR WORK_DIR` runs it."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

from tests.e2e.drivers import answering, registration, service
from wherry.api.codecs.protobuf_fields import pack
from wherry.host import mounts
from wherry.wire.grpc import GrpcError, serving

SMB_DRIVER = "smb.example.com"


def stage(request):
    secret = request.mapping(5)
    options = ",".join([f"username={secret['username']}", *request.message(4).message(2).texts(2)])
    if not mounts.is_mounted(Path(request.text(3))):
        command = ["mount", "-t", "cifs", "-o", options, request.mapping(6)["source"], request.text(3)]
        result = subprocess.run(command, env=os.environ | {"PASSWD": secret["password"]}, capture_output=True)
        if result.returncode:
            raise GrpcError("INTERNAL", result.stderr.decode())


def publish(request):
    if not mounts.is_mounted(target := Path(request.text(4))):
        target.mkdir(exist_ok=True)
        mounts.bind(Path(request.text(3)), target)


def unmount(request):
    mounts.unmount_all(Path(request.text(2)))


async def main(kubelet, work):
    actions = {
        "NodeStageVolume": stage,
        "NodePublishVolume": publish,
        "NodeUnpublishVolume": unmount,
        "NodeUnstageVolume": unmount,
    }
    methods = service(work, "csi.v1.Node", actions) | {
        "/csi.v1.Node/NodeGetInfo": answering(lambda _: pack({1: "alpha"})),
        "/csi.v1.Node/NodeGetCapabilities": answering(lambda _: pack({1: pack({1: pack({1: 1})})})),
    }
    methods |= registration(work, "CSIPlugin", SMB_DRIVER, "1.0.0")
    async with serving(kubelet / "plugins_registry/smb.sock", methods):
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(*map(Path, sys.argv[1:])))
