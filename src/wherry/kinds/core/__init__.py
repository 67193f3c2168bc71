"""The core group, which is served under /api."""

from typing import Any

from wherry.kinds.core import configmap, endpoints, event, namespace, node, pod, secret, service, serviceaccount
from wherry.kinds.kind import Kind

KINDS: tuple[Kind[Any], ...] = (
    configmap.KIND,
    endpoints.KIND,
    event.KIND,
    namespace.KIND,
    node.KIND,
    pod.KIND,
    secret.KIND,
    service.KIND,
    serviceaccount.KIND,
)
