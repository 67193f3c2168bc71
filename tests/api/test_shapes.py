"""Objects of one shape share the work on their managed fields, and no others do."""

from tests.builders import pod

PATH = "/api/v1/namespaces/default/pods?dryRun=All"


def variant(name="a", value="1", port=80, finalizer="a.example.com/x", **label):
    container = {
        "name": "app",
        "image": value,
        "env": [{"name": name, "value": value}],
        "ports": [{"containerPort": port}],
    }
    made = pod(f"pod-{port}", label or {"name": "a"}, containers=[container])
    return made | {"metadata": made["metadata"] | {"finalizers": [finalizer]}}


async def test_each_new_object_owns_its_own_keys_and_members(api):
    await api.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})
    changes = [{}, {"value": '2","name":"b'}, {"name": "b"}, {"port": 81}, {"finalizer": "a.example.com/y"}, {"z": "a"}]
    for change in changes:
        made = await api.call("POST", PATH, variant(**change))
        owned, container = made["metadata"]["managedFields"][0]["fieldsV1"], made["spec"]["containers"][0]
        of_container = owned["f:spec"]["f:containers"]['k:{"name":"app"}']

        assert set(owned["f:metadata"]["f:labels"]) == {".", *(f"f:{key}" for key in made["metadata"]["labels"])}
        assert set(owned["f:metadata"]["f:finalizers"]) == {".", f'v:"{made["metadata"]["finalizers"][0]}"'}
        assert set(of_container["f:env"]) == {".", f'k:{{"name":"{container["env"][0]["name"]}"}}'}
        assert (
            f'k:{{"containerPort":{container["ports"][0]["containerPort"]},"protocol":"TCP"}}'
            in of_container["f:ports"]
        )
