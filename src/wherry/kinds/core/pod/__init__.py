"""Pod: containers that run together on one node."""

from wherry.api.types.core import Pod
from wherry.kinds.core.pod import preparation, table
from wherry.kinds.kind import Kind, Part
from wherry.kinds.status import SPEC, STATUS, spec_of

KIND = Kind(
    Pod,
    short_names=("po",),
    categories=("all",),
    default=preparation.default,
    prepare_create=preparation.for_create,
    prepare_update=preparation.for_update,
    generation=spec_of,
    unowned=STATUS,
    parts=(
        Part(
            "status",
            prepare=preparation.for_status,
            unowned=(*SPEC, ("metadata", "deletionTimestamp"), ("metadata", "ownerReferences")),
        ),
        Part("ephemeralcontainers", prepare=preparation.for_ephemeral_containers, unowned=STATUS),
        Part("resize", prepare=preparation.for_resize, unowned=STATUS),
    ),
    delete_returns_object=True,
    grace_period=preparation.grace_period,
    columns=table.COLUMNS,
    row_conditions=table.row_conditions,
    fields={
        "spec.nodeName": lambda pod: pod.spec.node_name,
        "spec.host": lambda pod: pod.spec.node_name,
        "spec.restartPolicy": lambda pod: pod.spec.restart_policy,
        "spec.schedulerName": lambda pod: pod.spec.scheduler_name,
        "spec.serviceAccountName": lambda pod: pod.spec.service_account_name,
        "spec.hostNetwork": lambda pod: str(pod.spec.host_network).lower(),
        "status.phase": lambda pod: pod.status.phase,
        "status.podIP": lambda pod: pod.status.pod_ip,
        "status.podIPs": lambda _: "",  # Accepted, but never filled in.
        "status.nominatedNodeName": lambda pod: pod.status.nominated_node_name,
    },
)
