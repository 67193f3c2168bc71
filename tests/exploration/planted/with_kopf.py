"""kopf operators, each with one planted bug. PLANTED names the operator, and FIXED=1 takes its bug out."""

import os
from contextlib import contextmanager

import kopf
from kubernetes import client

PLANTED, FIXED = os.environ["PLANTED"], os.environ.get("FIXED") == "1"


@contextmanager
def tolerating(code, is_tolerated=True):
    try:
        yield
    except client.ApiException as error:
        if error.status != code or not is_tolerated:
            raise


def create_config_map(namespace, **metadata):
    body = {"metadata": metadata, "data": {"state": "made"}}
    kopf.append_owner_reference(body)
    client.CoreV1Api().create_namespaced_config_map(namespace, body)


if PLANTED == "generated-name":

    @kopf.on.create("databases")
    def create(name, namespace, **_):
        naming = {"name": f"{name}-schema"} if FIXED else {"generateName": f"{name}-"}
        with tolerating(409):
            create_config_map(namespace, **naming)


if PLANTED == "already-exists":

    @kopf.on.create("databases")
    def create(name, namespace, **_):
        with tolerating(409, FIXED):
            create_config_map(namespace, name=name)
