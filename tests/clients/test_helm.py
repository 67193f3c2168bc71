import json

from tests.builders import definition, deployment, widget


def test_install_upgrade_rollback_and_uninstall(cluster, run, tmp_path):
    chart = tmp_path / "shop"
    for name, content in {
        "Chart.yaml": {"apiVersion": "v2", "name": "shop", "version": "1.0.0"},
        "values.yaml": {"image": "app:1"},
        "crds/widgets.yaml": definition(),
        "templates/web.yaml": deployment("web", 2, "{{ .Values.image }}"),
        "templates/widget.yaml": widget("w", {"image": "{{ .Values.image }}"}),
    }.items():
        (chart / name).parent.mkdir(exist_ok=True)
        (chart / name).write_text(json.dumps(content, indent=1))

    def images():
        cluster.settle()
        running = {pod["spec"]["containers"][0]["image"] for pod in cluster.list("pods", "shop")}
        return running | {each["spec"]["image"] for each in cluster.list("widgets")}

    run("helm install --namespace shop --create-namespace --wait shop", chart)
    assert images() == {"app:1"}
    run("helm upgrade --namespace shop --wait --set image=app:2 shop", chart)
    assert images() == {"app:2"}
    run("helm rollback --namespace shop --wait shop 1")
    assert images() == {"app:1"}
    run("helm uninstall --namespace shop --wait shop")
    assert images() == set()
