"""Pulls from a real registry, which asks for a password."""

import base64
import json
import re
import shutil
import subprocess
from datetime import timedelta

import pytest

from tests.e2e.conftest import PROVIDER_API
from tests.e2e.machine import IMAGE, until
from tests.e2e.namespace import container
from tests.needs import require
from wherry.clock import RealClock, VirtualClock
from wherry.kubelet.cri.client import Cri
from wherry.kubelet.images.image_gc import ImageGarbageCollector
from wherry.kubelet.images.references import SANDBOX_IMAGE

REGISTRY = "127.0.0.1:5000"
IMPORTED_BY_OTHERS = {"example.com/oci:1", "docker.io/library/busybox:2"}  # Tests that may have run before.
ACCOUNT = "me:$2b$04$0H2qZPZzTwepVFGcP9sV0uvQH1IvSTRP0rz0Agv7zC/fcWsmLtyf."  # The password is "sesame".


@pytest.fixture(scope="module", autouse=True)
def registry(shared_cluster, tmp_path_factory):
    require(shutil.which("docker-registry"), "docker-registry is not installed")
    machine, folder = shared_cluster[0], tmp_path_factory.mktemp("registry")
    (folder / "accounts").write_text(ACCOUNT)
    config = {
        "version": 0.1,
        "storage": {"filesystem": {"rootdirectory": str(folder)}},
        "http": {"addr": REGISTRY},
        "auth": {"htpasswd": {"realm": "test", "path": str(folder / "accounts")}},
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    ctr = ("ctr", "--address", machine.layout.shortcut / "containerd.sock", "--namespace", "k8s.io", "images")
    machine.pack_busybox("pushed:1", "--user", "7")  # An image apart from the one that other tests use.
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with machine.background("docker-registry", "serve", folder / "config.yaml", **quiet):
        for name in ("private", "provided", "exchanged"):
            push = (
                *ctr,
                "push",
                "--plain-http",
                "--user=me:sesame",
                f"{REGISTRY}/{name}:1",
                "docker.io/library/pushed:1",
            )
            until(lambda push=push: machine.attempt(*push).returncode == 0)
        yield


def pulling(image, policy="Always"):
    return container("echo pulled", image=image, imagePullPolicy=policy)


def test_a_private_image_needs_its_pull_secret(ns):
    ns.start(pulling(f"{REGISTRY}/private:1"), name="anonymous")
    config = {"auths": {REGISTRY: {"auth": base64.b64encode(b"me:sesame").decode()}}}
    ns.create(
        "secrets", "key", type="kubernetes.io/dockerconfigjson", stringData={".dockerconfigjson": json.dumps(config)}
    )
    assert ns.output(pulling(f"{REGISTRY}/private:1"), imagePullSecrets=[{"name": "key"}]) == ["pulled"]
    refusal = "401 Unauthorized|authorization failed"  # The words of containerd 1 and of containerd 2.
    assert re.search(refusal, ns.waits("ImagePullBackOff", "anonymous")["message"])

    # The node now has the image, but only for those who could pull it.
    ns.start(pulling(f"{REGISTRY}/private:1", "Never"), name="stranger")
    ns.waits("ErrImageNeverPull", "stranger")
    owner = {"name": "owner", "imagePullSecrets": [{"name": "key"}]}
    assert ns.output(pulling(f"{REGISTRY}/private:1", "Never"), **owner) == ["pulled"]


def test_a_provider_gets_a_pods_token_and_what_it_pulls_is_only_for_that_account(ns, tmp_path):
    image = f"{REGISTRY}/exchanged:1"
    auth = {REGISTRY: {"username": "me", "password": "sesame"}}
    reply = {"apiVersion": PROVIDER_API, "cacheKeyType": "Global", "cacheDuration": "1h", "auth": auth}
    provider = ns.machine.folder / "exchanger"
    provider.write_text(f"#!/bin/sh\ncat >>{tmp_path}/asked; echo '{json.dumps(reply)}'\n")
    provider.chmod(0o755)
    account = {"name": "puller", "annotations": {"example.com/role": "reader", "example.com/other": "private"}}
    ns.api("POST", f"{ns.root}/serviceaccounts", {"metadata": account})
    rule = {"verbs": ["request-serviceaccounts-token-audience"], "apiGroups": [""], "resources": ["registry"]}
    rbac, named = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{ns.name}", {"metadata": {"name": "pulling"}}
    ns.api("POST", f"{rbac}/roles", named | {"rules": [rule]})
    nodes = [{"kind": "Group", "name": "system:nodes"}]
    ns.api("POST", f"{rbac}/rolebindings", named | {"roleRef": {"kind": "Role", "name": "pulling"}, "subjects": nodes})

    for name, policy in (("pod", "Always"), ("cached", "Always"), ("present", "Never")):
        ns.start(pulling(image, policy), name=name, serviceAccountName="puller", restartPolicy="Never")
        ns.event("Pulled")
    ns.start(pulling(image, "IfNotPresent"), name="stranger")

    assert "lacks the annotation example.com/role" in ns.waits("ImagePullBackOff", "stranger")["message"]
    assert [ns.finished(name)["status"]["phase"] for name in ("pod", "cached", "present")] == ["Succeeded"] * 3
    request = json.loads((tmp_path / "asked").read_text())  # There is only one.
    claims = json.loads(base64.urlsafe_b64decode(request["serviceAccountToken"].split(".")[1] + "=="))
    assert (claims["aud"], claims["kubernetes.io"]["pod"]["name"]) == (["registry"], "pod")
    assert request["serviceAccountAnnotations"] == {"example.com/role": "reader"}


def test_a_mirror_stands_in_for_its_registry(ns):
    assert ns.output(pulling("mirrored.invalid/private:1")) == ["pulled"]


def test_a_credential_provider_is_asked(ns):
    reply = {"apiVersion": PROVIDER_API, "auth": {REGISTRY: {"username": "me", "password": "sesame"}}}
    provider = ns.machine.folder / "provider"
    provider.write_text(f"#!/bin/sh\ngrep -q {REGISTRY}/provided && echo '{json.dumps(reply)}'\n")
    provider.chmod(0o755)
    assert ns.output(pulling(f"{REGISTRY}/provided:1")) == ["pulled"]


async def test_only_unused_images_that_can_be_pulled_again_are_collected(ns):
    async def collect(cri):
        await ImageGarbageCollector(cri, RealClock()).collect(10**12)
        return {tag for image in await cri.images() for tag in image.repo_tags}

    ns.output(pulling("mirrored.invalid/private:1"))
    with Cri(ns.machine.layout.socket) as cri:
        assert "mirrored.invalid/private:1" in await collect(cri)
        ns.delete()
        assert await collect(cri) - IMPORTED_BY_OTHERS == {f"docker.io/library/{IMAGE}", SANDBOX_IMAGE}


async def test_an_image_is_collected_once_it_has_been_unused_for_the_maximum_age(ns):
    image = "mirrored.invalid/private:1"
    clock = VirtualClock(RealClock().now())

    async def is_kept_after(minutes):
        clock.jump(clock.now() + timedelta(minutes=minutes))
        await collector.collect(0, timedelta(hours=1))
        return bool(await cri.image(image))

    ns.output(pulling(image))
    ns.delete()
    with Cri(ns.machine.layout.socket) as cri:
        collector = ImageGarbageCollector(cri, clock)
        assert [await is_kept_after(minutes) for minutes in (0, 59, 2)] == [True, True, False]
        assert await cri.image(IMAGE)


@pytest.mark.parametrize(("image", "reason"), [("absent:1", "ErrImageNeverPull"), ("Not:an:image", "InvalidImageName")])
def test_an_image_that_cannot_be_had_says_why(ns, image, reason):
    ns.start(pulling(image, "Never"))
    assert image in ns.waits(reason)["message"]


def test_an_oci_archive_is_imported(ns, tmp_path):
    ctr = ("ctr", "--address", ns.machine.layout.shortcut / "containerd.sock", "--namespace", "k8s.io", "images")
    ns.machine.run(*ctr, "tag", f"docker.io/library/{IMAGE}", "example.com/oci:1")
    ns.machine.run(*ctr, "export", "--skip-manifest-json", tmp_path / "oci.tar", "example.com/oci:1")
    ns.machine.run(*ctr, "remove", "example.com/oci:1")
    assert ns.machine.run("wherry", "image", "import", tmp_path / "oci.tar") == "Loaded example.com/oci:1\n"
    assert ns.output(pulling("example.com/oci:1", "Never")) == ["pulled"]
