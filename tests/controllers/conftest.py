import pytest

from tests.controllers.stage import Stage


@pytest.fixture
async def stage():
    async with Stage(nodes=3, virtual_time=True, seed=1) as stage:
        yield stage
