import pytest

from tests.e2e.components.yard import new_yard
from tests.needs import require
from wherry.host.conda import Environment, InstallError


@pytest.fixture
def yard(containers_can_run, binaries, tmp_path):
    try:
        coredns = Environment("coredns", ("coredns",)).install() / "coredns"
    except InstallError as error:
        require(False, str(error))
    with new_yard(tmp_path, binaries, coredns) as made:
        yield made
