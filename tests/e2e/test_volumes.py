"""Volumes, in real containers."""

import base64
import json

from tests.e2e.machine import until
from tests.e2e.space import SLEEP, container, mount


def test_projected_files_have_their_modes_and_follow_their_sources(space):
    space.create("configmaps", "settings", data={"mode": "slow"}, binaryData={"raw": "eHl6"})
    space.create("secrets", "keys", stringData={"key": "sesame"})
    labels = {"items": [{"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}}]}
    volumes = [
        {"name": "settings", "configMap": {"name": "settings"}},
        {"name": "keys", "secret": {"secretName": "keys", "items": [{"key": "key", "path": "a/b", "mode": 0o400}]}},
        {"name": "own", "downwardAPI": labels},
    ]
    script = (
        "stat -Lc '%a %g' /keys/a/b; stat -fc %T /keys; touch /settings/new 2>&1; trap exit TERM;"
        "while :; do cat /settings/mode /settings/raw /keys/a/b /own/labels; echo; sleep 0.2; done"
    )
    main = container(script, volumeMounts=[mount(volume["name"]) for volume in volumes])
    space.start(main, volumes=volumes, labels={"tier": "one"}, securityContext={"fsGroup": 77})
    until(lambda: 'slowxyzsesametier="one"' in space.logs())
    assert space.logs().splitlines()[:3] == ["440 77", "tmpfs", "touch: /settings/new: Read-only file system"]
    space.patch("configmaps/settings", {"data": {"mode": "fast"}})
    space.patch("pods/pod", {"metadata": {"labels": {"tier": "two"}}})
    until(lambda: 'fastxyzsesametier="two"' in space.logs())


def test_a_pod_gets_a_token_that_is_bound_to_it(space):
    volume = {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "t", "audience": "vault"}}]}}
    [token] = space.output(container("cat /token/t", volumeMounts=[mount("token")]), volumes=[volume])
    claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    assert (claims["aud"], claims["kubernetes.io"]["pod"]["uid"]) == (["vault"], space.pod()["metadata"]["uid"])


def test_a_pod_waits_for_its_config_map(space):
    space.start(container(volumeMounts=[mount("late")]), volumes=[{"name": "late", "configMap": {"name": "late"}}])
    assert 'configmap "late" not found' in space.event("FailedMount")
    space.create("configmaps", "late")
    space.ready()


def test_empty_dirs_are_shared_bounded_and_given_to_the_group(space):
    volumes = [
        {"name": "disk", "emptyDir": {}},
        {"name": "memory", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}},
    ]
    script = "cat /part/note; stat -c '%a %g' /disk; head -c 2000000 /dev/zero >/memory/big || echo full"
    mounts = [mount("disk"), mount("memory"), mount("disk", "/part", subPathExpr="$(PART)")]
    lines = space.output(
        container(f"({script}) 2>/dev/null", volumeMounts=mounts, env=[{"name": "PART", "value": "a/b"}]),
        initContainers=[
            container("echo left >/part/note", "init", volumeMounts=[mount("disk", "/part", subPath="a/b")])
        ],
        volumes=volumes,
        securityContext={"fsGroup": 77, "runAsUser": 1000},
    )
    assert lines == ["left", "2777 77", "full"]
    space.delete()


def test_no_link_leads_a_sub_path_out_of_its_volume(space, tmp_path):
    space.start(
        container(volumeMounts=[mount("disk", subPath="out/made")]),
        initContainers=[container(f"ln -s {tmp_path} /disk/out", "init", volumeMounts=[mount("disk")])],
        volumes=[{"name": "disk", "emptyDir": {}}],
    )
    assert "leads out of its volume" in space.waits("CreateContainerConfigError")["message"]
    assert not list(tmp_path.iterdir())


def test_cleaning_up_never_deletes_through_a_mount(space, tmp_path):
    (tmp_path / "precious").write_text("kept")
    mounts = [mount("disk", mountPropagation="Bidirectional"), mount("host")]
    script = f"mkdir /disk/inside && mount --bind /host /disk/inside; {SLEEP}"
    volumes = [
        {"name": "disk", "emptyDir": {}},
        {"name": "host", "hostPath": {"path": str(tmp_path), "type": "Directory"}},
    ]
    pod = space.start(container(script, volumeMounts=mounts, securityContext={"privileged": True}), volumes=volumes)
    until(lambda: any("/disk/inside" in trace for trace in space.machine.traces_of(pod["metadata"]["uid"])))
    space.delete()
    assert (tmp_path / "precious").read_text() == "kept"


def test_a_claim_leads_to_its_local_volume(space, tmp_path):
    affinity = {"key": "kubernetes.io/hostname", "operator": "Exists"}
    claim = space.bound_claim(
        local={"path": str(tmp_path)},
        nodeAffinity={"required": {"nodeSelectorTerms": [{"matchExpressions": [affinity]}]}},
    )
    main = container("echo kept >/data/note", volumeMounts=[mount("data")])
    space.output(main, volumes=[claim], securityContext={"fsGroup": 77, "runAsUser": 1000})
    space.delete()
    assert ((tmp_path / "note").read_text(), (tmp_path / "note").stat().st_gid) == ("kept\n", 77)


def test_a_flexvolume_driver_mounts_and_unmounts(space, tmp_path):
    driver = space.machine.folder / "flex/example.com~notes/notes"
    driver.parent.mkdir(parents=True)
    driver.write_text(
        f'#!/bin/sh\necho "$1" >>{tmp_path}/calls\n'
        'case $1 in mount) mount -t tmpfs tmpfs "$2"; echo "$3" >"$2/options";; unmount) umount "$2";; esac\n'
        """echo '{"status": "Success", "capabilities": {"attach": false}}'\n"""
    )
    driver.chmod(0o755)
    volume = {"name": "data", "flexVolume": {"driver": "example.com/notes", "options": {"size": "1"}}}
    [options] = space.output(container("cat /data/options", volumeMounts=[mount("data")]), volumes=[volume])
    assert {"size": "1", "kubernetes.io/pod.name": "pod"}.items() <= json.loads(options).items()
    space.delete()
    assert (tmp_path / "calls").read_text().split() == ["init", "mount", "unmount"]


def test_a_kind_of_volume_that_wherry_lacks_fails_the_pod(space):
    space.start(
        volumes=[{"name": "data", "iscsi": {"targetPortal": "192.0.2.1", "iqn": "iqn.2020-01.a.b:c", "lun": 0}}]
    )
    assert space.finished()["status"]["reason"] == "VolumeNotSupported"
    assert "iscsi" in space.event("VolumeNotSupported")


def test_the_local_volume_of_another_node_is_not_mounted(space, tmp_path):
    elsewhere = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["other"]}]}
    claim = space.bound_claim(
        local={"path": str(tmp_path)}, nodeAffinity={"required": {"nodeSelectorTerms": [elsewhere]}}
    )
    space.start(container(volumeMounts=[mount("data")]), volumes=[claim])
    assert "nodeAffinity" in space.event("FailedMount")
