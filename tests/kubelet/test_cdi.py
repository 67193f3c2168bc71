"""What the kubelet makes of CDI files, for a runtime that cannot read them."""

import json

import pytest

from wherry.kubelet.container.runtime import RuntimeFailure
from wherry.kubelet.cri import messages as m
from wherry.kubelet.plugins import cdi

GPUS = """
kind: example.com/gpu
containerEdits:
  mounts: [{hostPath: /opt/lib, containerPath: /lib/gpu, options: [ro, bind]}]
devices:
  - {name: a, containerEdits: {env: [A=x=y], deviceNodes: [{path: /dev/a}]}}
  - {name: b, containerEdits: {deviceNodes: [{path: /dev/gpu, hostPath: /dev/b, permissions: r}]}}
  - {name: hooked, containerEdits: {hooks: [{hookName: createContainer, path: /bin/true}]}}
"""


def applied(folder, *names):
    (folder / "gpus.yaml").write_text(GPUS)
    (folder / "broken.json").write_text("{")
    (folder / "other.json").write_text(json.dumps({"kind": 7}))
    wanted = tuple(m.CDIDevice(name=f"example.com/gpu={name}") for name in names)
    return cdi.applied(m.ContainerConfig(cdi_devices=wanted), [folder, folder / "absent"])


def test_devices_bring_their_own_edits_and_share_those_of_their_file(tmp_path):
    assert applied(tmp_path, "a", "b") == m.ContainerConfig(
        envs=(m.KeyValue(key="A", value="x=y"),),
        mounts=(m.Mount(container_path="/lib/gpu", host_path="/opt/lib", readonly=True),),
        devices=(
            m.Device(container_path="/dev/a", host_path="/dev/a", permissions="rwm"),
            m.Device(container_path="/dev/gpu", host_path="/dev/b", permissions="r"),
        ),
    )


@pytest.mark.parametrize(("name", "cause"), [("hooked", "need containerd 1.7"), ("absent", "no valid file")])
def test_a_device_that_cannot_be_given_whole_is_refused(tmp_path, name, cause):
    with pytest.raises(RuntimeFailure, match=cause):
        applied(tmp_path, name)
