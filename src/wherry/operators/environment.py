"""An operator's variables and private folders, from which it can find no cluster but the test's."""

import os
import shutil
import sysconfig
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from wherry.files import write_private
from wherry.pki.authority import Credential
from wherry.pki.kubeconfig import Kubeconfig

POD_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"  # Where a test that runs in a pod has that pod's token.
CERTIFICATES = "/tmp/k8s-webhook-server"  # controller-runtime heeds TMPDIR, but some operators spell this out.
_OTHER_CLUSTERS = ("KUBERNETES_SERVICE_", "KUBERNETES_PORT", "KUBERNETES_MASTER", "HELM_KUBE", "KUBECACHEDIR")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")


def variables(given: Mapping[str, str]) -> dict[str, str]:
    """Return the test's variables with the given ones, but for those that could lead to another cluster."""
    for name, value in given.items():
        if not isinstance(name, str) or not isinstance(value, str):
            raise TypeError(f"env maps text to text, which {name!r}: {value!r} does not")
    found = {name: value for name, value in os.environ.items() if name.upper() not in _PROXIES}
    # So `python` and `kopf` are the test's own, even if its virtual environment was never activated.
    found["PATH"] = os.pathsep.join((sysconfig.get_path("scripts"), found.get("PATH", os.defpath)))
    found |= {"PYTHONUNBUFFERED": "1", "PYTHONHASHSEED": "0", **given}
    if any(name.upper() in _PROXIES for name in found):
        for name in ("NO_PROXY", "no_proxy"):
            found[name] = ",".join(filter(None, ("127.0.0.1", found.get(name))))
    return {name: value for name, value in found.items() if not name.startswith(_OTHER_CLUSTERS)}


def places(folder: Path) -> dict[str, str]:
    """Return the variables that lead into an operator's folder."""
    home = folder / "home"
    return {"HOME": str(home), "KUBECONFIG": str(home / ".kube" / "config"), "TMPDIR": str(folder / "tmp")}


def expand(text: str, folder: Path) -> str:
    """Replace `$(KUBECONFIG)` and the like, as Kubernetes does in a container's arguments."""
    for name, value in places(folder).items():
        text = text.replace(f"$({name})", value)
    return text


def covers(folder: Path, *, has_fixed_certificates: bool) -> dict[str, str]:
    """Return the machine's folders in whose place an operator is to see its own."""
    found = {POD_ACCOUNT: str(folder / "account")} if Path(POD_ACCOUNT).exists() else {}
    if has_fixed_certificates:
        with suppress(OSError):
            Path(CERTIFICATES).mkdir(exist_ok=True)  # Something must be there to be covered.
            found[CERTIFICATES] = str(folder / CERTIFICATES.lstrip("/"))
    return found


def fill(folder: Path, real_home: str, kubeconfig: Kubeconfig, webhooks: Credential) -> None:
    """Make the home and the temporary folder. The home has links to all of the real one's entries but `.kube`."""
    home = folder / "home"
    certificates = folder / CERTIFICATES.lstrip("/") / "serving-certs"
    for each in (home / ".kube", certificates, folder / "account"):
        each.mkdir(parents=True, exist_ok=True)
    write_private(home / ".kube" / "config", kubeconfig.text())
    write_private(folder / "account" / "namespace", kubeconfig.namespace.encode())
    write_private(certificates / "tls.crt", webhooks.certificate)
    write_private(certificates / "tls.key", webhooks.key)
    with suppress(OSError):  # A user need not have a home.
        for entry in Path(real_home).iterdir() if real_home else ():
            if entry.name != ".kube":
                (home / entry.name).symlink_to(entry)


def empty(folder: Path) -> None:
    for name in ("home", "tmp"):
        shutil.rmtree(folder / name, ignore_errors=True)


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
