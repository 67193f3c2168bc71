"""Operators on the official client and threads, each with one planted bug.

The first argument names the operator, and FIXED=1 takes its bug out.
"""

import json
import os
import queue
import sys
import threading
import time
import traceback

from kubernetes import client, config

FIXED = os.environ.get("FIXED") == "1"
DATABASES = "/apis/example.com/v1/namespaces/default/databases"
MAPS = "/api/v1/namespaces/default/configmaps"
FINALIZER = "example.com/cleanup"

config.load_kube_config()
api = client.ApiClient()
work = queue.Queue()
databases = {}


def send(method, path, body=None, tolerate=0):
    headers = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
    try:
        return api.call_api(
            path, method, body=body, header_params=headers, auth_settings=["BearerToken"], _preload_content=False
        )[0]
    except client.ApiException as error:
        if error.status != tolerate:
            raise
        return None


def call(*arguments, **named):
    reply = send(*arguments, **named)
    return reply and json.loads(reply.data)


def list_and_watch():
    listing = call("GET", DATABASES)
    databases.clear()
    for database in listing["items"]:
        note("ADDED", database)
    for line in send("GET", f"{DATABASES}?watch=1&resourceVersion={listing['metadata']['resourceVersion']}"):
        event = json.loads(line)
        if event["type"] == "ERROR":
            return
        note(event["type"], event["object"])


def note(change, database):
    name = database["metadata"]["name"]
    databases[name] = None if change == "DELETED" else database
    work.put(name)


def follow():
    while True:
        try:
            list_and_watch()
        except client.ApiException:
            time.sleep(1)


def write_map(name, data, owner=None):
    metadata = {"name": name}
    if owner:
        reference = {key: owner[key] for key in ("apiVersion", "kind")}
        metadata["ownerReferences"] = [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]
    body = {"metadata": metadata, "data": data}
    call("PATCH", f"{MAPS}/{name}", body, tolerate=404) or call("POST", MAPS, body)


def set_finalizers(database, finalizers):
    metadata = {"finalizers": finalizers, "resourceVersion": database["metadata"]["resourceVersion"]}
    call("PATCH", f"{DATABASES}/{database['metadata']['name']}", {"metadata": metadata}, tolerate=404)


def late_finalizer(name, database):
    """It makes what it must clean up before it adds its finalizer."""
    if "deletionTimestamp" in database["metadata"]:
        call("DELETE", f"{MAPS}/{name}", tolerate=404)
        set_finalizers(database, [])
    elif FINALIZER in database["metadata"].get("finalizers", ()):
        write_map(name, {"size": str(database["spec"]["size"])})
    else:
        if not FIXED:
            write_map(name, {"size": str(database["spec"]["size"])})
        set_finalizers(database, [FINALIZER])


def already_gone(name, database):
    """Its clean-up fails if an earlier try has already done it."""
    if "deletionTimestamp" in database["metadata"]:
        call("DELETE", f"{MAPS}/{name}", tolerate=404 if FIXED else 0)
        set_finalizers(database, [])
    elif FINALIZER in database["metadata"].get("finalizers", ()):
        write_map(name, {"state": "made"})
    else:
        set_finalizers(database, [FINALIZER])


handled = {}


def same_generation(name, database):
    """It takes a new object for the old one of that name, if it never saw the deletion."""
    version = database["metadata"]["generation"], database["metadata"]["uid"] if FIXED else None
    if handled.get(name) != version:
        write_map(name, {"size": str(database["spec"]["size"])}, database)
        handled[name] = version


def swallowed_error(name, database):
    """It only logs a write that fails."""
    try:
        write_map(name, {"size": str(database["spec"]["size"])}, database)
    except client.ApiException:
        if FIXED:
            raise
        traceback.print_exc()


def failed_read(name, database):
    """It takes any failed read to mean that the object is broken, and replaces it."""
    try:
        found = call("GET", f"{MAPS}/{name}", tolerate=404)
    except client.ApiException:
        if FIXED:
            raise
        found = call("DELETE", f"{MAPS}/{name}", tolerate=404) and None
    if not found:
        write_map(name, {"state": "made"}, database)


def two_faults(name, database):
    """It copes with one crash, but the code that recovers from it does not cope with a second."""
    if not call("GET", f"{MAPS}/{name}-lock", tolerate=404):
        write_map(f"{name}-lock", {"holder": name}, database)
        write_map(name, {"state": "made"}, database)
    elif not call("GET", f"{MAPS}/{name}", tolerate=404):
        if FIXED:
            write_map(name, {"state": "made"}, database)
            return
        write_map(name, {"state": "recovering"}, database)
        write_map(name, {"state": "made"}, database)


def main():
    reconcile = globals()[sys.argv[1].replace("-", "_")]
    threading.Thread(target=follow, daemon=True).start()
    delay = 1
    while name := work.get():
        try:
            if database := databases.get(name):
                reconcile(name, database)
            else:
                handled.pop(name, None)
            delay = 1
        except client.ApiException:
            threading.Timer(delay, work.put, [name]).start()
            delay = min(2 * delay, 60)


main()
