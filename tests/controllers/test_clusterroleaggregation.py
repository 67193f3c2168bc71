"""A ClusterRole with an aggregation rule has the rules of the roles that it selects, also through others."""

from tests.builders import names


def role(name, *, selects=(), verb=""):
    metadata = {"name": name, "labels": {"part": name}}
    made = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata}
    if verb:
        return made | {"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": [verb]}]}
    return made | {"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"part": each}} for each in selects]}}


def verbs(cluster, name):
    return sorted(verb for rule in cluster.get("clusterrole", name)["rules"] for verb in rule["verbs"])


def test_each_default_role_is_filled_by_one_write(cluster):
    roles = [each for each in cluster.list("clusterroles") if "aggregationRule" in each]
    assert names(roles) == ["admin", "edit", "view"]

    admin, edit, view = (each["rules"] for each in roles)
    assert view
    assert all(rule in edit for rule in view)
    assert all(rule in admin for rule in edit)
    for name in names(roles):
        assert len(cluster.history("clusterrole", name).changes) == 2


def test_roles_that_select_each_other_get_all_the_rules(cluster):
    parts = [role("getter", verb="get"), role("lister", verb="list")]
    cluster.apply([role("a", selects=["b", "getter"]), role("b", selects=["c"]), role("c", selects=["a", "lister"])])
    cluster.apply(parts)
    cluster.settle()

    assert [verbs(cluster, name) for name in "abc"] == [["get", "list"]] * 3
