"""The page, in headless Chromium."""

import json
import os
import signal

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests import forking
from tests.addons.gateway import manifests as gateways
from tests.browsing import MARKUP, has_no_markup, open_tab, row
from tests.builders import claim, definition, deployment, namespace, owner, pod, pod_spec, resource, service, widget
from tests.readers import reader

WIDGETS = definition()
WIDGETS["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["x-kubernetes-preserve-unknown-fields"] = True


def test_the_tree_and_the_nodes_follow_the_cluster(cluster, url, page):
    page.goto(url)
    node = page.locator(".node", has_text="node-1")
    expect(node).to_contain_text("0 / 32")

    cluster.apply(deployment("web", 2, pod={"cpu": "4", "nodeSelector": {"kubernetes.io/hostname": "node-1"}}))
    expect(row(page, "Deployment web")).to_contain_text("2/2 ready")
    expect(row(page, "ReplicaSet web-")).to_have_attribute("aria-level", "2")
    expect(row(page, "Pod web-").last).to_have_attribute("aria-level", "3")
    expect(node).to_contain_text("8 / 32")

    row(page, "Deployment web").locator(".fold").click()
    expect(row(page, "Pod web-")).to_have_count(0)

    cluster.delete("deployment", "web")
    expect(row(page, "Deployment web")).to_have_count(0)
    expect(node).to_contain_text("0 / 32")


def test_a_row_opens_its_why_and_history(cluster, url, page):
    cluster.apply(deployment("large", pod={"cpu": "100"}))
    cluster.patch("deployment", "large", {"spec": {"replicas": 2}})
    page.goto(url)
    expect(page.locator("#events")).to_contain_text("FailedScheduling")

    row(page, "Deployment large").click()

    expect(page.get_by_role("tabpanel")).to_contain_text("node-2: insufficient cpu")
    history = open_tab(page, "History")
    expect(history.locator(".change").first).to_contain_text("+   replicas: 2")
    expect(history.get_by_text("Status writes")).to_be_visible()
    expect(history.get_by_text("unavailableReplicas: 2").first).to_be_hidden()
    expect(open_tab(page, "Events")).to_contain_text("ScalingReplicaSet")


def test_markup_in_annotations_logs_and_events_stays_text(cluster, url, page):
    @cluster.simulate(image="noisy")
    async def noisy(container):
        container.log(f"\x1b[31m{MARKUP}")
        return 1

    manifest = pod("noisy", image="noisy")
    manifest["metadata"]["annotations"] = {"note": MARKUP}
    about = owner(cluster.create(manifest), namespace="default")
    cluster.apply(resource("v1", "Event", "e", involvedObject=about, type="Warning", reason=MARKUP, message=MARKUP))
    page.goto(url)
    page.get_by_label("Search").fill("noisy")
    expect(page.locator("#events")).to_contain_text(MARKUP)
    row(page, "Pod noisy").click()

    for tab, text in (
        ("Why", "Log: "),
        ("Logs", ""),
        ("Manifest", "note"),
        ("History", "note: "),
        ("Events", "noisy"),
    ):
        expect(open_tab(page, tab)).to_contain_text(text + MARKUP)
        assert has_no_markup(page)
    assert page.title() == "Pod default/noisy · wherry"


def test_a_long_list_comes_a_page_at_a_time_and_can_be_narrowed(cluster, url, page):
    many = deployment("db", 70, kind="StatefulSet", podManagementPolicy="Parallel")
    many["metadata"]["namespace"] = "shop"
    cluster.apply([namespace("shop"), many, pod("stuck", cpu="100")])
    page.goto(url)

    page.get_by_label("Namespace").select_option("shop")
    expect(row(page, "Pod stuck")).to_have_count(0)
    page.locator("#tree").get_by_text("Show 50 of 60 more").click()
    expect(row(page, "Pod db-")).to_have_count(60)

    page.get_by_label("Search").press_sequentially("db-69")
    expect(page.get_by_role("treeitem")).to_contain_text(["StatefulSet db", "Pod db-69"])

    page.get_by_label("Search").fill("")
    page.get_by_label("Namespace").select_option("")
    page.get_by_label("Only problems").check()
    expect(row(page, "Pod stuck")).to_be_visible()
    expect(row(page, "db-")).to_have_count(0)


def test_a_custom_owner_heads_its_tree(cluster, url, page):
    cluster.apply(WIDGETS)
    child = pod("part")
    child["metadata"]["ownerReferences"] = [owner(cluster.create(widget("gear")))]
    cluster.apply(child)
    page.goto(url)

    expect(row(page, "Pod part")).to_have_attribute("aria-level", "2")
    row(page, "Widget gear").click()
    expect(page.get_by_role("tabpanel")).to_contain_text("Widget default/gear is healthy")


def test_a_route_without_a_back_end_is_explained(cluster, url, page):
    cluster.apply(gateways.definitions())
    cluster.settle()
    cluster.apply(
        [gateways.gateway("edge", gateways.listener(port=80)), gateways.route("astray", gateways.to("absent"))]
    )
    page.goto(f"{url}#search=astray")

    row(page, "HTTPRoute astray").click()
    expect(page.get_by_role("tabpanel")).to_contain_text("Service default/absent")


def test_a_caller_sees_only_what_its_credentials_allow(cluster, dashboard, page):
    private = pod("private")
    private["metadata"]["namespace"] = "kube-system"
    cluster.apply([pod("public"), private])

    with dashboard(reader(cluster, "pods")) as url:
        page.goto(url)
        row(page, "Pod public").click()

        expect(open_tab(page, "Logs")).to_contain_text("forbidden")
        expect(page.locator("#nodes")).to_have_text("You may not list nodes.")
        expect(page.get_by_role("alert")).to_contain_text("Unreadable with your credentials: deployments")
        assert "private" not in page.content()
    expect(page.get_by_role("status")).to_have_text("Disconnected")
    expect(page.get_by_role("alert")).to_contain_text("Run wherry dashboard again")


def test_the_list_and_only_problems_agree_with_why(cluster, url, page):
    backend = {"service": {"name": "missing", "port": {"number": 80}}}
    template = {"spec": pod_spec(cpu="100", restartPolicy="Never")}
    storage = {"provisioner": "example.com/disks", "volumeBindingMode": "WaitForFirstConsumer"}
    objects = [
        service("lonely"),
        resource("networking.k8s.io/v1", "Ingress", "nowhere", spec={"defaultBackend": backend}),
        resource("batch/v1", "Job", "huge", spec={"template": template}),
        resource("policy/v1", "PodDisruptionBudget", "idle", spec={"selector": {"matchLabels": {"no": "pod"}}}),
        widget("jammed") | {"status": {"conditions": [{"type": "Ready", "status": "False", "reason": "Jam"}]}},
        widget("smooth"),
        claim("patient", storageClassName="late"),
    ]
    for each in objects:
        each["metadata"] |= {"namespace": "health", "labels": {"judged": "yes"}}
    page.goto(f"{url}#search=judged%3Dyes")
    cluster.apply([namespace("health"), WIDGETS, resource("storage.k8s.io/v1", "StorageClass", "late", **storage)])
    cluster.apply(objects)
    cluster.settle()
    names = [(each["kind"], each["metadata"]["name"]) for each in objects]
    unwell = [f"{kind} {name}" for kind, name in names if not cluster.why(kind, name, "health").healthy]
    assert len(unwell) == 5

    for title in (f"{kind} {name}" for kind, name in names):
        expect(row(page, title).locator(".bad, .waiting" if title in unwell else ".good, .quiet")).to_be_visible()
    page.get_by_label("Only problems").check()
    expect(page.get_by_role("treeitem")).to_have_count(5)
    assert all(row(page, title).is_visible() for title in unwell)

    page.get_by_label("Search").fill("health/jam")
    expect(page.get_by_role("treeitem")).to_contain_text(["Jam"])
    expect(page.get_by_role("treeitem")).to_have_count(1)


def test_every_view_has_an_address_and_the_keyboard_reaches_it(cluster, url, page):
    def focused():
        return page.locator(":focus")

    cluster.apply(deployment("keys", pod={"cpu": "100"}))
    page.goto(url)
    expect(page.get_by_role("status")).to_have_text("Live")
    page.keyboard.press("/")
    page.keyboard.type("app=keys")
    expect(page.get_by_role("treeitem")).to_have_count(3)
    for key in ("Tab", "Tab", "ArrowDown", "ArrowLeft"):
        page.keyboard.press(key)
    expect(row(page, "Pod keys-")).to_have_count(0)
    for key in ("ArrowLeft", "Enter"):
        page.keyboard.press(key)
    expect(focused()).to_have_text("Why")

    page.get_by_role("tabpanel").get_by_role("link", name="Pod default/keys-").press("Enter")
    expect(page.locator("#subject")).to_contain_text("Pod keys-")
    page.keyboard.press("End")
    page.reload()
    expect(page.get_by_role("tabpanel")).to_contain_text("kind: Pod")
    expect(page.get_by_label("Search")).to_have_value("app=keys")
    page.go_back()
    page.go_back()
    expect(page.locator("#subject")).to_contain_text("Deployment keys")

    page.keyboard.press("Escape")
    row(page, "ReplicaSet keys-").press("Enter")
    expect(focused()).to_have_text("Why")
    page.keyboard.press("Escape")
    expect(focused()).to_contain_text("ReplicaSet keys-")


def test_a_new_pod_does_not_show_the_events_of_the_last_of_its_name(cluster, url, page):
    cluster.apply(pod("again", cpu="100"))
    cluster.settle()
    cluster.delete("pod", "again")
    cluster.apply(pod("again"))
    page.goto(f"{url}#kind=Pod&in=default&name=again&tab=events")

    expect(page.get_by_role("tabpanel")).to_contain_text("Successfully assigned")
    expect(page.get_by_role("tabpanel")).not_to_contain_text("FailedScheduling")


def test_a_phone_shows_whole_names_and_axe_finds_nothing_serious(cluster, url, page):
    name = "a-name-that-is-far-too-long-for-one-line-of-a-phone"
    cluster.apply(deployment(name, pod={"cpu": "100"}))
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{url}#search={name}")
    expect(row(page, f"Deployment {name}").get_by_text("default")).to_be_visible()
    expect(row(page, "Pod a-name")).to_be_visible()
    assert page.locator("main, .subject > *").evaluate_all("all => all.every(e => e.scrollWidth <= e.clientWidth)")

    page.set_viewport_size({"width": 1280, "height": 700})
    row(page, f"Deployment {name}").click()
    expect(page.locator(".remedy")).to_be_visible()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        found = Axe().run(page).response["violations"]
        assert [each for each in found if each["impact"] in ("serious", "critical")] == []


def test_it_follows_a_cluster_that_hangs_and_comes_back_on_another_port(dashboard, page, tmp_path):
    def wherry(*words):
        assert forking.run("-m", "wherry", *words, "--data-dir", str(tmp_path / "data")).returncode == 0

    (tmp_path / "pod.json").write_text(json.dumps(pod("newcomer")))
    wherry("up", "--detach", "--runtime=simulated", "--port=0")
    try:
        with dashboard(tmp_path / "data/kubeconfig") as url:
            page.goto(url)
            expect(page.get_by_role("status")).to_have_text("Live")
            pid = int((tmp_path / "data/wherry.pid").read_text())
            os.kill(pid, signal.SIGSTOP)
            try:
                expect(page.get_by_role("alert")).to_contain_text("does not answer. Check it with wherry status")
                expect(page.get_by_role("status")).to_have_text("No cluster")
            finally:
                os.kill(pid, signal.SIGKILL)
            wherry("down")
            wherry("up", "--detach", "--port=0", "--apply", str(tmp_path / "pod.json"))

            expect(row(page, "Pod newcomer")).to_be_visible()
            expect(page.get_by_role("status")).to_have_text("Live")
            page.goto(f"{url}-of-an-earlier-start")
            expect(page.get_by_role("main")).to_contain_text("Open the whole address that the command has printed")
    finally:
        wherry("down")
