import pytest

from tools.reference import control_plane


@pytest.fixture(scope="module")
def bare_reference(binaries, tmp_path_factory):
    """The kubeconfig of an upstream API server without controllers."""
    with control_plane(tmp_path_factory.mktemp("upstream"), api_only=True) as kubeconfig:
        yield kubeconfig
