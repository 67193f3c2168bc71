"""Turns a kubeconfig's user into headers and a TLS context, running its credential plugin if it has one."""

import base64
import os
import ssl
import subprocess
import sys

import msgspec

from wherry.frozen import Frozen
from wherry.pki import tls
from wherry.pki.contexts import KubeconfigError, KubeContext

_EXTENSION = "client.authentication.k8s.io/exec"
_PLUGIN_SECONDS = 300  # Someone may have to log in with a browser.


class Credentials(Frozen):
    headers: list[tuple[str, str]]
    tls: ssl.SSLContext


class _Variable(msgspec.Struct):
    name: str
    value: str


class _Plugin(msgspec.Struct, rename="camel"):
    command: str
    api_version: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    install_hint: str = ""
    interactive_mode: str = "IfAvailable"
    provide_cluster_info: bool = False


class _Issued(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""


class _ExecCredential(msgspec.Struct):
    status: _Issued


def credentials(context: KubeContext) -> Credentials:
    """Raises KubeconfigError."""
    user = context.user
    token = context.token or _provider_token(context)
    certificate, key = user.material("client-certificate"), user.material("client-key")
    if user.settings.get("exec") and not (token or certificate):
        issued = _run_plugin(context)
        token, certificate, key = issued.token, issued.client_certificate_data.encode(), issued.client_key_data.encode()
    headers = _impersonation(context)
    if token:
        headers.append(("Authorization", f"Bearer {token}"))
    elif user.text("username"):
        pair = f"{user.text('username')}:{user.text('password')}"
        headers.append(("Authorization", f"Basic {base64.b64encode(pair.encode()).decode()}"))
    try:
        is_unverified = context.cluster.settings.get("insecure-skip-tls-verify") is True
        trust = tls.unverified() if is_unverified else tls.trusting(context.cluster.material("certificate-authority"))
        if certificate:
            tls.present(trust, certificate, key)
    except (OSError, ValueError) as error:
        raise KubeconfigError(f"the certificates of {user.file} cannot be used: {error}") from None
    return Credentials(headers, trust)


def _provider_token(context: KubeContext) -> str:
    match context.user.settings.get("auth-provider"):
        case None:
            return ""
        case {"name": "oidc", "config": {"id-token": str(token)}}:
            return token
    raise KubeconfigError(f"{context.user.file} has an auth-provider with no id-token. Use a credential plugin")


def _impersonation(context: KubeContext) -> list[tuple[str, str]]:
    user = context.user
    headers = [("Impersonate-User", user.text("as")), ("Impersonate-Uid", user.text("as-uid"))]
    headers += [("Impersonate-Group", str(group)) for group in user.settings.get("as-groups") or ()]
    return [(name, value) for name, value in headers if value]


def _run_plugin(context: KubeContext) -> _Issued:
    file = context.user.file
    try:
        plugin = msgspec.convert(context.user.settings["exec"], _Plugin)
    except msgspec.ValidationError as error:
        raise KubeconfigError(f"{file}: exec: {error}") from None
    is_interactive = plugin.interactive_mode != "Never" and bool(sys.stdin) and sys.stdin.isatty()
    spec = {"interactive": is_interactive} | (
        {"cluster": _cluster_info(context)} if plugin.provide_cluster_info else {}
    )
    request = msgspec.json.encode({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec})
    variables = {each.name: each.value for each in plugin.env or ()} | {"KUBERNETES_EXEC_INFO": request.decode()}
    # A path is relative to the kubeconfig, and a bare name is looked for on the PATH.
    program = str(file.parent.absolute() / plugin.command) if os.sep in plugin.command else plugin.command
    subject = f"the credential plugin {plugin.command} of {file}"
    try:
        printed = subprocess.run(
            [program, *(plugin.args or ())],
            env=os.environ | variables,
            stdin=None if is_interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            timeout=_PLUGIN_SECONDS,
            check=True,
        ).stdout
        return msgspec.json.decode(printed, type=_ExecCredential).status
    except OSError as error:
        raise KubeconfigError(f"{subject} cannot start: {error.strerror}. {plugin.install_hint}".strip()) from None
    except subprocess.CalledProcessError as error:
        raise KubeconfigError(f"{subject} exited with code {error.returncode}") from None
    except subprocess.TimeoutExpired:
        raise KubeconfigError(f"{subject} did not finish in {_PLUGIN_SECONDS} seconds") from None
    except msgspec.DecodeError as error:
        raise KubeconfigError(f"{subject} printed no ExecCredential: {error}") from None


def _cluster_info(context: KubeContext) -> dict[str, object]:
    cluster = context.cluster
    names = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")
    info = {name: cluster.settings.get(name) for name in names}
    info["certificate-authority-data"] = cluster.material("certificate-authority")
    for extension in cluster.settings.get("extensions") or ():
        if isinstance(extension, dict) and extension.get("name") == _EXTENSION:
            info["config"] = extension.get("extension")
    return {name: value for name, value in info.items() if value}
