"""Replaces the ConfigMap `disk` if the ConfigMap `wish` asks for another size, and starts from a stale list."""

import json
from contextlib import suppress
from urllib.error import HTTPError

import kube

WISH = "fieldSelector=metadata.name=wish"


def reconcile(wish):
    if "finalizers" not in wish["metadata"]:
        wish["metadata"]["finalizers"] = ["example.com/disk"]
        kube.send(f"{kube.MAPS}/wish", wish, "PUT")
    for disk in json.load(kube.send(f"{kube.MAPS}?fieldSelector=metadata.name=disk"))["items"]:
        if disk["data"] == wish["data"]:
            return
        kube.send(f"{kube.MAPS}/disk", method="DELETE")
    kube.create("disk", **wish["data"])


def look(query=""):
    listed = json.load(kube.send(f"{kube.MAPS}?{WISH}&{query}"))
    for wish in listed["items"]:
        with suppress(HTTPError):
            reconcile(wish)
    return listed["metadata"]["resourceVersion"]


version = look("resourceVersion=0")
for _ in kube.watch(kube.MAPS, f"{WISH}&resourceVersion={version}"):
    look()
