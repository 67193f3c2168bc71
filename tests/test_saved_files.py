"""Each kind of file with settings, as people save it and as they get it wrong."""

import pytest

from wherry.config.errors import SetupError
from wherry.config.reading import read_config
from wherry.kubelet.configuration import ConfigurationError, configured
from wherry.kubelet.settings import NodeSettings
from wherry.kubelet.static_pods import static_pod
from wherry.pki.contexts import KubeconfigError
from wherry.pki.kubeconfig import Kubeconfig
from wherry.server.audit.policy import Policy
from wherry.server.config.files import FileError, read_yaml

KUBECONFIG = """\
current-context: café
contexts: [{name: café, context: {cluster: ours, user: me}}]
clusters: [{name: ours, cluster: {server: "https://127.0.0.1:6443"}}]
users: [{name: me, user: {token: sesame}}]
"""
POD = "kind: Pod\napiVersion: v1\nmetadata: {name: web}\nspec: {containers: [{name: web, image: web:1}]}\n"
AUDIT = "kind: Policy\napiVersion: audit.k8s.io/v1\nrules: [{level: Metadata, users: [zoë]}]\n"
FILES = {
    "config": ("nodes: 2\nnode: {labels: {disk: fast}}\n", read_config),
    "kubeconfig": (KUBECONFIG, Kubeconfig.read),
    "kubelet": ("kind: KubeletConfiguration\nmaxPods: 7\n", lambda file: configured(NodeSettings(name="a"), file)),
    "static pod": (POD, lambda file: static_pod(file, "a")),
    "audit policy": (AUDIT, lambda file: read_yaml(str(file), Policy)),
}
each_file = pytest.mark.parametrize(("text", "read"), FILES.values(), ids=FILES)


@each_file
def test_it_reads_like_a_clean_one(text, read, tmp_path):
    def as_saved(content):
        (tmp_path / "file").write_bytes(content)
        return read(tmp_path / "file")

    windows = text.replace("\n", "\r\n")
    forms = [windows.encode("utf-8-sig"), windows.encode("utf-16"), f"# Ours\n---\n{text}---\n# The end\n".encode()]
    assert [as_saved(form) for form in forms] == [as_saved(text.encode())] * len(forms)


@each_file
def test_what_would_be_ignored_is_refused_by_its_line(text, read, tmp_path):
    file, after = tmp_path / "file", text.count("\n") + 1
    for addition, cause in (
        (text, f"line {after}: key .* already set"),
        (f"---\n{text}", f"line {after + 1}: the file must hold exactly one document"),
        ("\tmore: 1\n", f"line {after}: a tab"),
    ):
        file.write_text(text + addition, encoding="utf-8")
        with pytest.raises((SetupError, ConfigurationError, KubeconfigError, FileError), match=f"{file}.* {cause}"):
            read(file)


@pytest.mark.parametrize(
    ("kind", "right", "wrong", "cause"),
    [
        ("kubeconfig", "{token: sesame}", "sesame", "the user 'me' must be a map"),
        ("kubeconfig", "current-context: café", "", "the key 'current-context' is missing"),
        ("static pod", "{name: web}", "{}", "metadata.name is missing"),
    ],
)
def test_a_slip_is_named(kind, right, wrong, cause, tmp_path):
    text, read = FILES[kind]
    (tmp_path / "file").write_text(text.replace(right, wrong), encoding="utf-8")
    with pytest.raises((ConfigurationError, KubeconfigError), match=cause):
        read(tmp_path / "file")
