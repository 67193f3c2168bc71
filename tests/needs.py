"""What becomes of a test whose tool or privilege cannot be had."""

import os

import pytest


def require(condition, reason):
    """Skip the test unless `condition` holds. In CI, which must have everything, fail it instead."""
    if condition:
        return
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI lacks what this test needs: {reason}", pytrace=False)
    pytest.skip(reason)
