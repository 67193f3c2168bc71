"""What the forks of `tests.forking` find imported."""

import gc

import aiohttp.web  # noqa: F401
import pytest  # noqa: F401

import wherry.api.codecs.yaml
import wherry.cli.process
import wherry.cluster.cluster
import wherry.daemon.server  # noqa: F401

gc.freeze()
gc.set_threshold(300_000, 20, 20)
