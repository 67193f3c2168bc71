"""Issues what the process of a node needs to reach its API server. That process itself never loads this."""

from wherry.assembly import listening
from wherry.localnodes.supervisor import NodeCredentials
from wherry.pki.authority import CertificateAuthority
from wherry.server.authz.components import NETWORK
from wherry.server.authz.node import node_user


def node_credentials(authority: CertificateAuthority, server: str, name: str, *addresses: str) -> NodeCredentials:
    return NodeCredentials(
        kubelet=listening.kubeconfig(authority, server, node_user(name)),
        network=listening.kubeconfig(authority, server, NETWORK),
        serving=authority.for_server(f"system:node:{name}", (name, *addresses)),
    )
