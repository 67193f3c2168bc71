"""Times the dashboard, in headless Chromium, on a cluster of 10,000 pods: `python benchmarks/dashboard.py`."""

import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from wherry import Cluster

NODES, APPS, REPLICAS = 100, 100, 100
OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


def deployment(name, replicas, cpu="100m"):
    labels, container = {"app": name}, {"name": "app", "image": "app:1", "resources": {"requests": {"cpu": cpu}}}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


@contextmanager
def timing(what):
    began = time.perf_counter()
    yield
    print(f"{what:28}{time.perf_counter() - began:6.2f} s", flush=True)


def browse(cluster, page, url):
    def row(text):
        return page.locator(".row", has_text=text).first

    with timing("load the page"):
        page.goto(url)
        row("Deployment app-0").wait_for()
    with timing("open a Deployment"):
        row("Deployment app-0").locator(".fold").click()
        row("ReplicaSet app-0-").wait_for()
    with timing("search"):
        page.get_by_label("Search").fill("app-99")
        row("Pod app-99-").wait_for()
    page.get_by_label("Search").fill("")
    with timing("show a new pod"):
        cluster.apply(deployment("large", 1, cpu="100"))
        row("Pod large-").wait_for()
    with timing("why it is Pending"):
        row("Pod large-").click()
        page.locator(".remedy").wait_for()
    expect(page.locator("#pod-counts")).to_contain_text(f"{APPS * REPLICAS:,} pods ready")
    print(f"{'elements in the page':28}{page.locator('*').count():6}")


def main():
    with Cluster(nodes=NODES, virtual_time=True) as cluster, sync_playwright() as playwright:
        cluster.apply([deployment(f"app-{index}", REPLICAS) for index in range(APPS)])
        cluster.settle(timeout=900)
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE).new_page()
        command = [sys.executable, "-m", "wherry", "dashboard", "--kubeconfig", cluster.kubeconfig]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                with timing("start the command"):
                    url = process.stdout.readline().split()[-1]
                browse(cluster, page, url)
            finally:
                process.terminate()


if __name__ == "__main__":
    main()
