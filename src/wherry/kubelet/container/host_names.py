"""Works out a pod's host names."""

from wherry.api.types.core import Pod
from wherry.kubelet.container.runtime import RuntimeFailure
from wherry.kubelet.settings import NodeSettings

_LONGEST_HOST_NAME = 64


def host_names(pod: Pod, settings: NodeSettings) -> tuple[str, ...]:
    """Return the pod's host names, the longest first."""
    if override := pod.spec.hostname_override:
        return (override[:63].rstrip("-."),)
    short = pod.spec.hostname or pod.metadata.name[:63].rstrip("-.")
    domain = f"{pod.spec.subdomain}.{pod.metadata.namespace}.svc.{settings.cluster_domain}"
    return (f"{short}.{domain}", short) if pod.spec.subdomain else (short,)


def host_name(pod: Pod, settings: NodeSettings) -> str:
    if pod.spec.host_network:
        return ""
    name = host_names(pod, settings)[0 if pod.spec.set_hostname_as_fqdn else -1]
    if len(name) > _LONGEST_HOST_NAME:
        raise RuntimeFailure(f"the FQDN {name} is too long for a host name ({_LONGEST_HOST_NAME} characters at most)")
    return name
