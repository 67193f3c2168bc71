"""Volumes, in real containers."""

import base64
import json
import subprocess
from contextlib import contextmanager

from tests.e2e.machine import until
from tests.e2e.namespace import SLEEP, container, mount
from wherry.host.processes import find_program
from wherry.placement.volumes import reservation_name


@contextmanager
def loop_device(folder):
    """Yield a blank block device."""
    (folder / "disk").write_bytes(bytes(2**23))
    losetup = find_program("losetup")
    device = subprocess.check_output([losetup, "--find", "--show", folder / "disk"], text=True).strip()
    try:
        yield device
    finally:
        subprocess.run([losetup, "--detach", device], check=True)


def test_projected_files_have_their_modes_and_follow_their_sources(ns):
    ns.create("configmaps", "settings", data={"mode": "slow"}, binaryData={"raw": "eHl6"})
    ns.create("secrets", "keys", stringData={"key": "sesame"})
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
    ns.start(main, volumes=volumes, labels={"tier": "one"}, securityContext={"fsGroup": 77})
    until(lambda: 'slowxyzsesametier="one"' in ns.logs())
    assert ns.logs().splitlines()[:3] == ["440 77", "tmpfs", "touch: /settings/new: Read-only file system"]
    ns.patch("configmaps/settings", {"data": {"mode": "fast"}})
    ns.patch("pods/pod", {"metadata": {"labels": {"tier": "two"}}})
    until(lambda: 'fastxyzsesametier="two"' in ns.logs())


def test_a_pod_gets_a_token_that_is_bound_to_it(ns):
    volume = {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "t", "audience": "vault"}}]}}
    [token] = ns.output(container("cat /token/t", volumeMounts=[mount("token")]), volumes=[volume])
    claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    assert (claims["aud"], claims["kubernetes.io"]["pod"]["uid"]) == (["vault"], ns.pod()["metadata"]["uid"])


def test_a_pod_waits_for_its_config_map(ns):
    ns.start(container(volumeMounts=[mount("late")]), volumes=[{"name": "late", "configMap": {"name": "late"}}])
    assert 'configmap "late" not found' in ns.event("FailedMount")
    ns.create("configmaps", "late")
    ns.ready()


def test_empty_dirs_are_shared_bounded_and_given_to_the_group(ns):
    volumes = [
        {"name": "disk", "emptyDir": {}},
        {"name": "memory", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}},
        {"name": "huge", "emptyDir": {"medium": "HugePages"}},
    ]
    script = "cat /part/note; stat -c '%a %g' /disk; head -c 2000000 /dev/zero >/memory/big || echo full"
    script += "; stat -fc '%S %b' /huge"
    resources = {"limits": {"hugepages-2Mi": "4Mi", "memory": "64Mi"}}
    mounts = [mount("disk"), mount("memory"), mount("huge"), mount("disk", "/part", subPathExpr="$(PART)")]
    lines = ns.output(
        container(
            f"({script}) 2>/dev/null", volumeMounts=mounts, env=[{"name": "PART", "value": "a/b"}], resources=resources
        ),
        initContainers=[
            container("echo left >/part/note", "init", volumeMounts=[mount("disk", "/part", subPath="a/b")])
        ],
        volumes=volumes,
        securityContext={"fsGroup": 77, "runAsUser": 1000},
    )
    assert lines == ["left", "2777 77", "full", "2097152 2"]
    ns.delete()


def test_no_link_leads_a_sub_path_out_of_its_volume(ns, tmp_path):
    ns.start(
        container(volumeMounts=[mount("disk", subPath="out/made")]),
        initContainers=[container(f"ln -s {tmp_path} /disk/out", "init", volumeMounts=[mount("disk")])],
        volumes=[{"name": "disk", "emptyDir": {}}],
    )
    assert "leads out of its volume" in ns.waits("CreateContainerConfigError")["message"]
    assert not list(tmp_path.iterdir())


def test_cleaning_up_never_deletes_through_a_mount(ns, tmp_path):
    (tmp_path / "precious").write_text("kept")
    mounts = [mount("disk", mountPropagation="Bidirectional"), mount("host")]
    script = f"mkdir /disk/inside && mount --bind /host /disk/inside; {SLEEP}"
    volumes = [
        {"name": "disk", "emptyDir": {}},
        {"name": "host", "hostPath": {"path": str(tmp_path), "type": "Directory"}},
    ]
    pod = ns.start(container(script, volumeMounts=mounts, securityContext={"privileged": True}), volumes=volumes)
    until(lambda: any("/disk/inside" in trace for trace in ns.machine.traces_of(pod["metadata"]["uid"])))
    ns.delete()
    assert (tmp_path / "precious").read_text() == "kept"


def test_a_claim_leads_to_its_local_volume(ns, tmp_path):
    affinity = {"key": "kubernetes.io/hostname", "operator": "Exists"}
    claim = ns.bound_claim(
        local={"path": str(tmp_path)},
        nodeAffinity={"required": {"nodeSelectorTerms": [{"matchExpressions": [affinity]}]}},
    )
    main = container("echo kept >/data/note", volumeMounts=[mount("data")])
    ns.output(main, volumes=[claim], securityContext={"fsGroup": 77, "runAsUser": 1000})
    ns.delete()
    assert ((tmp_path / "note").read_text(), (tmp_path / "note").stat().st_gid) == ("kept\n", 77)


def test_a_lun_is_formatted_once_and_logged_out_of_and_is_then_a_local_disk(ns, tmp_path):
    """A script stands in for iSCSI, which not every kernel has, and links a loop device as udev would."""
    link = "/dev/disk/by-path/ip-127.0.0.1:3260-iscsi-iqn.2020-01.com.example:a-lun-3"
    source = {"targetPortal": "127.0.0.1", "iqn": "iqn.2020-01.com.example:a", "lun": 3, "chapAuthSession": True}
    ns.create("secrets", "chap", stringData={"node.session.auth.password": "sesame"})
    main = container("echo run >>/data/runs; cat /data/runs; grep -c ' /data ext4 .*noatime' /proc/mounts")
    main["volumeMounts"] = [mount("data")]
    with loop_device(tmp_path) as device:
        iscsiadm = f"""#!/bin/sh
            echo "$@" >>{tmp_path}/calls
            case "$*" in
                *--rescan) test -e {link} || exit 21;;
                *--login) mkdir -p /dev/disk/by-path; ln -s {device} {link};;
                *--logout) rm {link};;
            esac"""
        with ns.machine.programs(tmp_path / "bin", {"iscsiadm": iscsiadm}), ns.machine.own_devices(tmp_path / "dev"):
            claim = ns.bound_claim(iscsi=source | {"secretRef": {"name": "chap"}}, mountOptions=["noatime"])
            assert ns.output(main, volumes=[claim]) == ["run", "1"]
            ns.delete()
        calls = (tmp_path / "calls").read_text()
        assert calls.index("password --value=sesame") < calls.index("--login") < calls.index("--logout")
        until(lambda: "kubernetes.io/iscsi" not in json.dumps(ns.api("GET", "/api/v1/nodes/alpha")["status"]))

        anywhere = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "kubernetes.io/os", "operator": "Exists"}]}]}
        local = {"local": {"path": device}, "nodeAffinity": {"required": anywhere}, "mountOptions": ["noatime"]}
        assert ns.output(main, volumes=[ns.bound_claim("-local", **local)]) == ["run", "run", "1"]
        ns.delete()


def test_an_nfs_export_is_mounted_once_another_node_has_released_it_and_its_files_outlast_the_pod(ns, tmp_path):
    """The helper stands in for NFS, which not every kernel has."""
    (tmp_path / "export").mkdir()
    helper = f'#!/bin/sh\necho "$@" >{tmp_path}/asked; mount --bind {tmp_path}/export "$2"\n'
    with ns.machine.programs(tmp_path / "bin", {"mount.nfs": helper}):
        claim = ns.bound_claim(nfs={"server": "::1", "path": "/srv/a b"}, mountOptions=["nfsvers=4.1", "hard"])
        other = {"metadata": {"name": "other"}, "spec": {"unschedulable": True}}
        ns.api("POST", "/api/v1/nodes", other | {"status": {"volumesInUse": [reservation_name(ns.name)]}})
        try:
            until(lambda: ns.api("GET", "/api/v1/nodes/other")["status"]["volumesAttached"])
            main = container("echo kept >/data/note", volumeMounts=[mount("data")])
            ns.start(main, volumes=[claim], restartPolicy="Never")
            assert "it is attached to other" in ns.event("FailedAttachVolume")
            assert not (tmp_path / "asked").exists()
        finally:
            ns.api("DELETE", "/api/v1/nodes/other")
        ns.finished()
    asked = (tmp_path / "asked").read_text()
    assert asked.startswith("[::1]:/srv/a b ")
    assert asked.endswith("nfsvers=4.1,hard\n")
    ns.delete()
    until(lambda: reservation_name(ns.name) not in json.dumps(ns.api("GET", "/api/v1/nodes/alpha")["status"]))
    assert (tmp_path / "export/note").read_text() == "kept\n"


def test_a_filesystem_that_hangs_holds_up_neither_other_pods_nor_the_end_of_its_own(ns, tmp_path):
    # Nobody ever reads from this FUSE device.
    options = "fd=3,rootmode=40000,user_id=0,group_id=0"
    helper = f"""#!/bin/sh
        exec 3<>/dev/fuse; mount -i -t fuse -o {options} dead "$2"
        sleep 1000 >/dev/null 2>&1 & echo $! >{tmp_path}/pid"""
    volume = {"name": "data", "nfs": {"server": "127.0.0.1", "path": "/"}}
    with ns.machine.programs(tmp_path / "bin", {"mount.nfs": helper}):
        ns.start(container(volumeMounts=[mount("data", subPath="part")]), name="stuck", volumes=[volume])
        holder = until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text().strip())
    try:
        assert ns.output(container("echo free")) == ["free"]
        ns.delete("stuck")
    finally:
        ns.machine.run("sh", "-c", f"kill {holder}")


def test_a_flexvolume_driver_mounts_and_unmounts(ns, tmp_path):
    driver = ns.machine.folder / "flex/example.com~notes/notes"
    driver.parent.mkdir(parents=True)
    driver.write_text(
        f'#!/bin/sh\necho "$1" >>{tmp_path}/calls\n'
        'case $1 in mount) mount -t tmpfs tmpfs "$2"; echo "$3" >"$2/options";; unmount) umount "$2";; esac\n'
        """echo '{"status": "Success", "capabilities": {"attach": false}}'\n"""
    )
    driver.chmod(0o755)
    volume = {"name": "data", "flexVolume": {"driver": "example.com/notes", "options": {"size": "1"}}}
    [options] = ns.output(container("cat /data/options", volumeMounts=[mount("data")]), volumes=[volume])
    assert {"size": "1", "kubernetes.io/pod.name": "pod"}.items() <= json.loads(options).items()
    ns.delete()
    assert (tmp_path / "calls").read_text().split() == ["init", "mount", "unmount"]


def test_a_flexvolume_disk_is_attached_once_for_its_pods_and_the_node_does_what_its_driver_does_not(ns, tmp_path):
    driver = ns.machine.folder / "flex/example.com~disk/disk"
    driver.parent.mkdir(parents=True)
    volume = {"name": "data", "flexVolume": {"driver": "example.com/disk", "options": {"id": "1"}}}
    other = {"name": "data", "flexVolume": {"driver": "example.com/disk", "options": {"id": "2"}}}
    with loop_device(tmp_path) as device:
        driver.write_text(f"""#!/bin/sh
            case $1 in
                init) echo '{{"status": "Success"}}';;
                attach|detach) echo "$1 $3" >>{tmp_path}/calls; echo '{{"status": "Success", "device": "{device}"}}';;
                *) echo '{{"status": "Not supported"}}'; exit 1;;
            esac""")
        driver.chmod(0o755)
        ns.start(container(f"echo kept | tee /data/note; {SLEEP}", volumeMounts=[mount("data")]), volumes=[volume])
        until(ns.logs)
        ns.start(container(volumeMounts=[mount("data")]), name="other", volumes=[other])
        assert ns.output(container("cat /data/note", volumeMounts=[mount("data")]), name="b", volumes=[volume]) == [
            "kept"
        ]
        assert "a different one named data" in ns.event("FailedMount")
        ns.delete("other")
        ns.delete("b")
        assert (tmp_path / "calls").read_text() == "attach alpha\n"
        ns.delete()
        assert (tmp_path / "calls").read_text() == "attach alpha\ndetach alpha\n"
        assert device not in ns.machine.run("cat", "/proc/mounts")


def test_a_kind_of_volume_that_wherry_lacks_fails_the_pod(ns):
    ns.start(volumes=[{"name": "data", "glusterfs": {"endpoints": "bricks", "path": "data"}}])
    assert ns.finished()["status"]["reason"] == "VolumeNotSupported"
    assert "glusterfs" in ns.event("VolumeNotSupported")


def test_the_local_volume_of_another_node_is_not_mounted(ns, tmp_path):
    elsewhere = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["other"]}]}
    claim = ns.bound_claim(local={"path": str(tmp_path)}, nodeAffinity={"required": {"nodeSelectorTerms": [elsewhere]}})
    ns.start(container(volumeMounts=[mount("data")]), volumes=[claim])
    assert "nodeAffinity" in ns.event("FailedMount")
