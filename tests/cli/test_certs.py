from contextlib import closing
from datetime import UTC, datetime, timedelta
from http.client import HTTPSConnection

from wherry.assembly.certificates import serving_credential, write_kubeconfig
from wherry.clock import VirtualClock
from wherry.datadir.directory import DataDirectory
from wherry.pki.keyring import Keyring
from wherry.pki.kubeconfig import Kubeconfig

UP = "up --runtime simulated --port 0 --detach"


def days_left(listing):
    return {line.split()[0]: int(line.split()[2]) for line in listing.splitlines()[1:]}


def is_served(data):
    config = Kubeconfig.read(data / "kubeconfig")
    with closing(HTTPSConnection(config.server.removeprefix("https://"), context=config.tls())) as connection:
        connection.request("GET", "/api/v1/nodes")
        with connection.getresponse() as response:
            return response.status == 200


def test_a_cluster_whose_certificates_have_all_expired_starts_and_renews_them_on_request(wherry):
    wherry(UP)
    wherry("down")
    directory = DataDirectory(wherry.data)
    (directory.keys / "ca.pem").unlink()
    long_ago = Keyring(directory.keys, VirtualClock(datetime.now(UTC) - timedelta(days=25 * 365)))
    serving_credential(long_ago, directory.settings())
    write_kubeconfig(directory.kubeconfig, long_ago, directory.settings())
    assert sorted(name for name, days in days_left(wherry("certs list")).items() if days < 0) == [
        "kubeconfig",
        "pki/ca.pem",
        "pki/serving.crt",
    ]

    wherry("up --detach")

    assert min(days_left(wherry("certs list")).values()) >= 364
    assert is_served(wherry.data)
    files = (directory.kubeconfig, directory.keys / "serving.crt")
    before = {path.read_bytes() for path in files}
    wherry("certs renew")
    assert before.isdisjoint(path.read_bytes() for path in files)
    assert is_served(wherry.data)
    assert {path.stat().st_mode & 0o777 for path in (*directory.keys.iterdir(), directory.database)} == {0o600}


def test_a_bad_file_of_security_stops_the_start_before_anything_changes(wherry, tmp_path):
    (tmp_path / "tokens").write_text("lonely\n")
    (tmp_path / "config").write_text(f"server: {{token-file: {tmp_path / 'tokens'}}}")

    assert "tokens, line 1" in wherry.refused(f"{UP} --config", tmp_path / "config")
    assert not wherry.data.exists()
