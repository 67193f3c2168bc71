import pytest

from tests.e2e.components.kubeadm import new_kubeadm_host
from tests.needs import require
from wherry.host.conda import CondaEnvironment, InstallError


@pytest.fixture
def host(containers_can_run, binaries, tmp_path):
    try:
        coredns = CondaEnvironment("coredns", ("coredns",)).install() / "coredns"
    except InstallError as error:
        require(False, str(error))
    with new_kubeadm_host(tmp_path, binaries, coredns) as made:
        yield made
