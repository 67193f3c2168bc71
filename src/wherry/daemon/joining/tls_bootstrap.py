"""How a machine becomes a node of a cluster, and the files that then say so."""

import asyncio
import json
from contextlib import aclosing, suppress
from pathlib import Path

from wherry.api import conditions
from wherry.api.codecs import yaml
from wherry.api.errors import ApiError
from wherry.api.level import KUBELET_SKEW, beside_server
from wherry.api.types.core import ConfigMap, Node
from wherry.client.remote import RemoteClient
from wherry.clock import RealClock
from wherry.config import ranges
from wherry.config.errors import SetupError
from wherry.config.settings import UNSTATED_VERSION, Settings
from wherry.daemon.joining.cluster_info import SHARED_SETTINGS, SYSTEM
from wherry.datadir.directory import DataDirectory
from wherry.files import write_private
from wherry.frozen import Frozen, replace
from wherry.kubelet.certificate_manager import CertificateStore, request_certificate
from wherry.pki.kubeconfig import Kubeconfig
from wherry.tasks import Tasks

APPROVAL_SECONDS = 60


class NodeIdentity(Frozen):
    directory: DataDirectory

    @property
    def client(self) -> CertificateStore:
        return CertificateStore(self.directory.keys, "client")

    @property
    def serving(self) -> CertificateStore:
        return CertificateStore(self.directory.keys, "server")

    @property
    def _authority(self) -> Path:
        return self.directory.keys / "ca.crt"

    @property
    def _servers(self) -> Path:
        return self.directory.keys / "servers.json"

    def servers(self) -> list[str]:
        """List the servers that were last heard of. The one that the node joined may be long gone."""
        with suppress(OSError, ValueError):
            return list(json.loads(self._servers.read_bytes()))
        return []

    def remember_servers(self, servers: list[str]) -> None:
        write_private(self._servers, json.dumps(servers).encode())

    def is_of(self, authority: bytes) -> bool:
        return self._authority.exists() and self._authority.read_bytes() == authority

    def kubeconfig(self) -> Kubeconfig:
        if not self.client.certificate():
            raise SetupError("this node's certificate has expired. Run `wherry join` again, with a new token")
        return Kubeconfig.read(self.directory.kubeconfig)

    async def enrol(self, bootstrap: Kubeconfig, settings: Settings, *, is_known: bool) -> Settings:
        """Get a client certificate, and return the settings with the cluster's own on top.

        No file is written unless all is well.
        """
        name, tasks = settings.node_name, Tasks(RealClock())
        try:
            async with aclosing(RemoteClient.of(bootstrap, tasks)) as client, asyncio.timeout(APPROVAL_SECONDS):
                credential = await request_certificate(client, name)
            own = replace(bootstrap, token="", certificate=credential.certificate, key=credential.key)
            async with aclosing(RemoteClient.of(own, tasks)) as client:
                namesake = await client.find(Node, name)
                settings = with_shared(settings, await client.get(ConfigMap, SHARED_SETTINGS, SYSTEM))
        except TimeoutError:
            raise SetupError(
                "nobody approved this node's signing request. See `kubectl get csr` on the server"
            ) from None
        except ApiError as error:
            raise SetupError(f"the cluster did not take this node: {error}") from None
        if namesake and not is_known and conditions.is_true(namesake.status.conditions, "Ready"):
            raise SetupError(f"the cluster already has a node {name}. Pass another --node-name, or delete that node")
        ranges.check(settings, None)
        self.directory.create()
        self.directory.remember(settings)
        self.client.keep(credential)
        write_private(self._authority, bootstrap.authority)
        write_private(self.directory.kubeconfig, self._kubeconfig_text(bootstrap))
        return settings

    def _kubeconfig_text(self, config: Kubeconfig) -> bytes:
        authority, current = (
            str(each.relative_to(self.directory.path)) for each in (self._authority, self.client.current)
        )
        cluster = {"server": config.server, "tls-server-name": config.server_name, "certificate-authority": authority}
        return yaml.encode(
            {
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": "node",
                "clusters": [{"name": "wherry", "cluster": cluster}],
                "users": [{"name": "node", "user": {"client-certificate": current, "client-key": current}}],
                "contexts": [{"name": "node", "context": {"cluster": "wherry", "user": "node"}}],
            }
        )


def with_shared(settings: Settings, published: ConfigMap) -> Settings:
    """Return the settings with the cluster's network, cloud and level. The proxy's back end is the machine's own."""
    shared = json.loads(published.data["settings"])
    own_proxy = {} if settings.network.proxy == "auto" else {"proxy": settings.network.proxy}
    shared["network"].pop("proxy", None)
    version = published.data.get("kubernetes-version", UNSTATED_VERSION)
    try:
        level = beside_server(version, json.loads(published.data.get("feature-gates", "{}")), most_behind=KUBELET_SKEW)
    except ValueError as error:
        raise SetupError(str(error)) from None
    shared["cloud"] = json.loads(published.data.get("cloud", "null"))
    cleared = settings.at_level(level).overlaid({"network": None, "cloud": None}, SHARED_SETTINGS)
    return cleared.overlaid(shared | {"network": shared["network"] | own_proxy}, f"ConfigMap {SHARED_SETTINGS}")
