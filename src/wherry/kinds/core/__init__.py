"""The core group, which is served under /api."""

from typing import Any

from wherry.kinds.core import (
    configmap,
    endpoints,
    event,
    namespace,
    node,
    persistentvolume,
    persistentvolumeclaim,
    pod,
    podtemplate,
    replicationcontroller,
    secret,
    service,
    serviceaccount,
)
from wherry.kinds.kind import Kind

KINDS: tuple[Kind[Any], ...] = (
    configmap.KIND,
    endpoints.KIND,
    event.KIND,
    namespace.KIND,
    node.KIND,
    persistentvolume.KIND,
    persistentvolumeclaim.KIND,
    pod.KIND,
    podtemplate.KIND,
    replicationcontroller.KIND,
    secret.KIND,
    service.KIND,
    serviceaccount.KIND,
)
