"""The core group, which is served under /api."""

from typing import Any

from wherry.kinds.core import configmap, event, namespace, node, pod, secret, serviceaccount
from wherry.kinds.kind import Kind

KINDS: tuple[Kind[Any], ...] = (
    configmap.KIND,
    event.KIND,
    namespace.KIND,
    node.KIND,
    pod.KIND,
    secret.KIND,
    serviceaccount.KIND,
)
