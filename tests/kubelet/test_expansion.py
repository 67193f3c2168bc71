"""When a node expands a volume, and what it then says of the claim."""

from datetime import UTC, datetime

import pytest

from wherry.api.codecs import json
from wherry.api.quantity import Quantity
from wherry.api.types.core import PersistentVolumeClaim
from wherry.kubelet.plugins.calls import DriverError
from wherry.kubelet.volumes import expansion

OLDER_RESIZER = {"conditions": [{"type": "FileSystemResizePending", "status": "True"}]}


def claim(status):
    return json.from_plain({"status": {"capacity": {"storage": "1Gi"}, **status}}, PersistentVolumeClaim)


def at(step):
    return {"allocatedResources": {"storage": "3Gi"}, "allocatedResourceStatuses": {"storage": step}}


@pytest.mark.parametrize(
    ("status", "size", "is_due"),
    [
        (at("NodeResizePending"), "3Gi", True),
        (at("NodeResizeInProgress"), "4Gi", True),
        (at("NodeResizePending"), "2Gi", False),  # The volume's last change has yet to reach the node.
        (at("ControllerResizeInProgress"), "3Gi", False),
        (at("NodeResizeInfeasible") | OLDER_RESIZER, "3Gi", False),
        (OLDER_RESIZER, "3Gi", True),
        ({}, "3Gi", False),
    ],
)
def test_a_node_waits_for_its_turn(status, size, is_due):
    assert expansion.awaits_node(claim(status), Quantity.parse(size)) == is_due


@pytest.mark.parametrize(("code", "is_retried"), [("INTERNAL", True), ("OUT_OF_RANGE", False)])
def test_only_a_failure_that_may_pass_is_tried_again(code, is_retried):
    failed = expansion.failed(claim(at("NodeResizePending")), DriverError("no", code), datetime(2030, 1, 1, tzinfo=UTC))
    assert expansion.awaits_node(failed, Quantity.parse("3Gi")) == is_retried
