"""The page, in headless Chromium."""

from playwright.sync_api import expect

from tests.builders import definition, deployment, namespace, owner, pod, resource, widget
from tests.readers import reader

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=2</script><b>bold</b>'


def row(page, text):
    return page.get_by_role("treeitem").filter(has_text=text)


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()
    return page.get_by_role("tabpanel")


def test_the_tree_and_the_nodes_follow_the_cluster(cluster, url, page):
    page.goto(url)
    node = page.locator(".node", has_text="node-1")
    expect(node).to_contain_text("0 / 32")

    cluster.apply(deployment("web", 2, pod={"cpu": "4", "nodeSelector": {"kubernetes.io/hostname": "node-1"}}))
    expect(row(page, "Deployment web")).to_contain_text("2/2 ready")
    expect(row(page, "ReplicaSet web-")).to_have_attribute("aria-level", "2")
    expect(row(page, "Pod web-").last).to_have_attribute("aria-level", "3")
    expect(node).to_contain_text("8 / 32")

    page.get_by_label("Collapse web", exact=True).click()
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
    expect(open_tab(page, "History").locator("pre .good", has_text="+   replicas: 2").last).to_be_visible()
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
        ("Logs", "run"),
        ("Manifest", "note"),
        ("History", "note: "),
        ("Events", "noisy"),
    ):
        expect(open_tab(page, tab)).to_contain_text(text + MARKUP)
        assert page.locator("main img, aside img, body script, b:text('bold')").count() == 0
    assert page.title() == "wherry"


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
    expect(row(page, "db")).to_have_count(0)


def test_a_custom_owner_heads_its_tree(cluster, url, page):
    cluster.apply(definition())
    child = pod("part")
    child["metadata"]["ownerReferences"] = [owner(cluster.create(widget("gear")))]
    cluster.apply(child)
    page.goto(url)

    expect(row(page, "Pod part")).to_have_attribute("aria-level", "2")
    row(page, "Widget gear").click()
    expect(page.get_by_role("tabpanel")).to_contain_text("Widget default/gear is healthy")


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
