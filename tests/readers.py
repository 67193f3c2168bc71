"""A user with few rights."""

from tests.builders import resource

_RBAC = "rbac.authorization.k8s.io"


def reader(cluster, *resources):
    """The kubeconfig of ann, who may read only these resources, and only in `default`."""
    rule = {"apiGroups": ["*"], "resources": list(resources), "verbs": ["get", "list", "watch"]}
    role, user = {"apiGroup": _RBAC, "kind": "Role", "name": "reader"}, {"kind": "User", "name": "ann"}
    cluster.apply(resource(f"{_RBAC}/v1", "Role", "reader", rules=[rule]))
    cluster.apply(resource(f"{_RBAC}/v1", "RoleBinding", "reader", roleRef=role, subjects=[user]))
    return cluster.kubeconfig_for(user="ann")
