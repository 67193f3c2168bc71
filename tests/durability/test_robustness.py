"""A seeded slice of `python -m tools.robustness`, and what else several servers on one etcd promise."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import forking
from tests.durability.contents import fill
from tools.robustness import faults, rig
from tools.robustness.checker import violations
from tools.robustness.history import History, Read, Write
from tools.robustness.servers import until
from wherry.frozen import replace

pytestmark = pytest.mark.waits
SERVICES = "/api/v1/namespaces/default/services"
SLICES = (
    "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices?labelSelector=kubernetes.io/service-name=kubernetes"
)
LEADER = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-controller-manager"


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    with rig.on_sqlite(tmp_path_factory.mktemp("sqlite"), forking.Popen) as one:
        return faults.endure(one, faults.OF_SQLITE, seed=1)


@pytest.fixture(scope="module")
def three(binaries, tmp_path_factory):
    """They made their first start at the same moment."""
    with rig.on_etcd(tmp_path_factory.mktemp("etcd")) as three:
        yield three


def test_a_server_on_sqlite_is_killed_and_paused_and_loses_nothing(history):
    assert violations(history) == []


def test_the_checker_catches_a_disk_that_forgets(tmp_path):
    with rig.on_sqlite(tmp_path, forking.Popen) as one:
        found = "\n".join(violations(faults.endure(one, [faults.Faults.forget], seed=1)))

    assert "revisions fell back" in found
    assert "a revision was used twice" in found


@pytest.mark.parametrize(
    ("tamper", "says"),
    [
        (lambda events: events.pop(1), "skipped"),
        (lambda events: events.insert(1, events[0]), "repeated itself"),
        (lambda events: events.append(events.pop()._replace(value="made-up")), "nobody wrote"),
    ],
)
def test_the_checker_catches_a_broken_watch(history, tamper, says):
    history = replace(history, watches=[replace(watch, events=watch.events.copy()) for watch in history.watches])
    tamper(max((watch.events for watch in history.watches), key=len))

    assert says in "\n".join(violations(history))


@pytest.mark.parametrize(
    ("outcome", "read_began", "is_allowed"), [("done", 3, False), ("done", 1.5, True), ("unknown", 3, True)]
)
def test_the_checker_allows_an_old_value_only_while_a_write_may_be_under_way(outcome, read_began, is_allowed):
    write = Write("a", None, "new", 1, 2, outcome, 5 if outcome == "done" else 0)

    assert (violations(History([write], [Read(("a",), [], read_began, 4)])) == []) == is_allowed


def test_the_nodes_of_three_servers_have_names_and_ranges_of_their_own(three):
    nodes = three.servers[0].api("GET", "/api/v1/nodes")["items"]

    assert [node["metadata"]["name"] for node in nodes] == [f"node-{number}" for number in range(1, 7)]
    assert len({node["spec"]["podCIDR"] for node in nodes}) == 6
    assert len({node["status"]["addresses"][0]["address"] for node in nodes}) == 6


def test_three_servers_grant_an_address_or_a_node_port_once(three):
    def create(number):
        wish = {"clusterIP": "10.96.0.77"} if number < 6 else {}
        port = {"port": 80, "nodePort": 30077} if 6 <= number < 12 else {"port": 80}
        body = {"metadata": {"name": f"s{number}"}, "spec": {"type": "NodePort", "ports": [port], **wish}}
        return three.servers[number % 3].api.attempt("POST", SERVICES, body)

    with ThreadPoolExecutor(18) as threads:
        answers = list(threads.map(create, range(18)))

    made = [reply["spec"] for status, reply in answers if status == 201]
    assert sorted(status for status, _ in answers) == [201] * 8 + [422] * 10
    assert len({spec["clusterIP"] for spec in made}) == len({spec["ports"][0]["nodePort"] for spec in made}) == 8


def test_three_servers_lose_a_server_and_the_etcd_leader_and_are_partitioned(three):
    assert violations(faults.endure(three, faults.OF_ETCD, seed=1)) == []


def test_the_others_take_over_from_a_leader_that_stops_and_no_longer_list_it(three):
    def listed():
        slices = api("GET", SLICES)["items"]
        return {(end["addresses"][0], each["ports"][0]["port"]) for each in slices for end in each["endpoints"]}

    def placed():
        return ["nodeName" in pod["spec"] for pod in api("GET", "/api/v1/namespaces/after/pods")["items"]]

    places = {server: (f"192.0.2.{side + 1}", server.api.port) for side, server in enumerate(three.servers)}
    api = three.servers[0].api
    until(lambda: listed() == set(places.values()))
    holder = api("GET", LEADER)["spec"]["holderIdentity"]
    (leader,) = (server for server in places if (server.directory / "server-id").read_text() == holder)

    leader.stop(signal.SIGTERM)
    del places[leader]
    api = next(iter(places)).api
    fill(api, "after")

    until(lambda: placed() == [True])
    until(lambda: listed() == set(places.values()))
    assert api("GET", LEADER)["spec"]["holderIdentity"] != holder
