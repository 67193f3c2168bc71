import pytest

from tests.builders import deployment, service
from wherry import Cluster


def families_of(addresses):
    return ["IPv6" if ":" in each else "IPv4" for each in addresses]


@pytest.mark.parametrize("families", [["IPv4", "IPv6"], ["IPv6", "IPv4"], ["IPv6"]], ids="-".join)
def test_nodes_pods_and_services_have_each_family_in_order(families):
    with Cluster(ip_families=families, virtual_time=True) as cluster:
        cluster.add_node("late")
        cluster.apply(
            [deployment("web", replicas=2), service("web", type="LoadBalancer", ipFamilyPolicy="PreferDualStack")]
        )
        cluster.settle()

        for node in cluster.list("nodes"):
            addresses = [each["address"] for each in node["status"]["addresses"] if each["type"] == "InternalIP"]
            assert families_of(node["spec"]["podCIDRs"]) == families_of(addresses) == families
        pods = [each["status"] for each in cluster.list("pods")]
        for status in pods:
            assert [families_of(each["ip"] for each in status[field]) for field in ("podIPs", "hostIPs")] == [
                families
            ] * 2
        web = cluster.get("service", "web")
        assert families_of(web["spec"]["clusterIPs"]) == families
        assert families_of(each["ip"] for each in web["status"]["loadBalancer"]["ingress"][::2]) == families
        slices = cluster.list("endpointslices", labels="kubernetes.io/service-name=web")
        endpoints = {each["addresses"][0] for part in slices for each in part["endpoints"]}
        assert endpoints == {each["ip"] for status in pods for each in status["podIPs"]}
        assert len(endpoints) == 2 * len(families)


@pytest.mark.parametrize("families", [[], ["IPv4", "IPv4"], ["ipv6"], "IPv6"])
def test_other_families_are_refused(families):
    with pytest.raises(ValueError, match="ip_families lists"):
        Cluster(ip_families=families)
