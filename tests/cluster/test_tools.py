"""Kustomize folders and Helm charts, through the real programs."""

import json
import os

import pytest

from tests.builders import deployment
from wherry import ApiError, Cluster


@pytest.fixture
def on_the_path(binaries, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{binaries}{os.pathsep}{os.defpath}")
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def overlay(tmp_path):
    (folder := tmp_path / "my overlay").mkdir()
    (folder / "web.json").write_text(json.dumps(deployment("web")))
    (folder / "kustomization.yaml").write_text("namePrefix: test-\nresources: [web.json]\n")
    return folder


@pytest.fixture
def chart(tmp_path):
    (tmp_path / "folder" / "templates").mkdir(parents=True)
    (tmp_path / "folder" / "Chart.yaml").write_text("apiVersion: v2\nname: shop\nversion: 1.0.0\n")
    template = json.dumps(deployment("{{ .Release.Name }}", 0)).replace(": 0", ": {{ .Values.replicas }}")
    (tmp_path / "folder" / "templates" / "web.yaml").write_text(template)
    return tmp_path / "folder"


def test_apply_builds_a_kustomize_folder(cluster, overlay, on_the_path):
    for source in (overlay, str(overlay / "kustomization.yaml"), [overlay]):
        assert cluster.apply(source)[0]["metadata"]["name"] == "test-web"
    (overlay / "web.json").unlink()
    with pytest.raises(ApiError, match=r"(?s)cannot build .*my overlay.*web.json"):
        cluster.apply(overlay)


def test_a_missing_program_is_named(cluster, overlay, chart, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ApiError, match="needs kustomize or kubectl on the PATH"):
        cluster.apply(overlay)
    with pytest.raises(RuntimeError, match="needs Helm on the PATH"):
        cluster.helm(chart)


def test_helm_installs_waits_and_upgrades(chart, on_the_path, tmp_path):
    with Cluster(virtual_time="auto") as cluster:
        cluster.image("app:*", starts_in=300)
        cluster.helm(chart, values={"replicas": 2}, namespace="new", wait=True, timeout=60)
        assert cluster.get("deployment", "shop", "new")["status"]["readyReplicas"] == 2

        (tmp_path / "a, b.yaml").write_text("replicas: 3")
        assert "REVISION: 2" in cluster.helm(chart, values=tmp_path / "a, b.yaml", namespace="new")
        with pytest.raises(RuntimeError, match=r"(?s)helm failed.*replicas"):
            cluster.helm(chart, values={"replicas": -1}, name="broken")
