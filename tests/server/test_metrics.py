"""The pages of metrics of the control plane and of a simulated node."""

from tests.builders import deployment, pod, resource
from tests.scrapes import Page
from tests.serving import serving
from wherry.api.requests import User
from wherry.metrics import counter

MERGE = "application/merge-patch+json"
RBAC = "rbac.authorization.k8s.io"


async def scrape(api, path):
    async with api.http.get(path) as response:
        assert response.status == 200
        return Page(await response.text())


async def test_each_component_counts_its_own_work_from_its_first_scrape_on():
    paths = [f"/metrics?component={name}" for name in ("", "kube-scheduler", "kube-controller-manager")]
    async with serving() as api:
        await api.running.start_components()
        await api.apply(pod("large", cpu="100"))
        for path in paths:
            assert (await scrape(api, path)).value("workqueue_adds_total") == 0

        status = {"allocatable": {"cpu": "1", "pods": "9"}}
        await api.apply(
            resource("v1", "Node", "n"), deployment("web", 2, pod={"tolerations": [{"operator": "Exists"}]})
        )
        await api.call("PATCH", "/api/v1/nodes/n/status", {"status": status}, headers={"Content-Type": MERGE})
        await api.running.tasks.settle()
        server, scheduler, controllers = [await scrape(api, path) for path in paths]
        checks = await scrape(api, "/metrics/slis")

    assert scheduler.value("scheduler_schedule_attempts_total", result="scheduled") == 2
    assert scheduler.value("scheduler_pod_scheduling_sli_duration_seconds_bucket", le="+Inf") == 2
    assert scheduler.value("scheduler_pending_pods", queue="unschedulable") == 1
    assert scheduler.value("rest_client_requests_total", code="201", method="POST") >= 2
    assert controllers.value("workqueue_adds_total", name="deployment") >= 1
    assert controllers.value("workqueue_depth") == 0
    assert "scheduler_pending_pods" not in controllers.types | server.types
    assert server.value("apiserver_request_sli_duration_seconds_count", resource="nodes", verb="PATCH") == 1
    assert server.value("wherry_store_commit_duration_seconds_count") > 5
    assert server.value("apiserver_client_certificate_expiration_seconds_bucket", le="604800") == 0
    assert checks.value("kubernetes_healthcheck", name="etcd") == 1


async def test_a_scrape_needs_the_right_to_its_path(api):
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "system:monitoring"}
    subjects = [{"kind": "User", "name": "prometheus"}]
    await api.apply(resource(f"{RBAC}/v1", "ClusterRoleBinding", "scraper", roleRef=role, subjects=subjects))

    for user, code in ((None, 403), (User("ann"), 403), (User("prometheus"), 200)):
        async with api.session(user) as http:
            for path in ("/metrics", "/metrics/slis", "/metrics?component=kube-scheduler"):
                async with http.get(path) as response:
                    assert response.status == code
    await api.call("GET", "/metrics?component=nothing", expect=400)


def test_a_users_text_stays_inside_its_label():
    page = Page(counter("total", "Things.", "name").line(1, 'a"} 5\nforged{b="\\'))

    assert [name for name, _ in page.samples] == ["total"]
