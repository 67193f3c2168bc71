"""wherry's controllers come to rest where upstream's do, and the search for differences finds one that is planted."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from tools.parity.controllers import search as searching
from tools.parity.controllers.plane import Plane
from tools.parity.controllers.search import Search
from tools.parity.controllers.sequences import Sequence, generate
from tools.parity.server import connected
from tools.reference import VERSION
from wherry import Cluster
from wherry.controllers import replicaset


@pytest.fixture(scope="module")
def subject():
    with Cluster(nodes=0, bare=True, kubernetes_version=VERSION) as cluster:
        yield cluster.kubeconfig


@asynccontextmanager
async def search_on(reference, subject):
    async with (
        connected(reference, subject) as servers,
        Plane(servers[0]).watching() as first,
        Plane(servers[1]).watching() as second,
    ):
        yield Search([first, second], asyncio.Semaphore(40))


def updated_on_tainted_nodes(surge, unavailable):
    """A DaemonSet, with one pod that is not ready, is updated when none of its nodes would get a new pod."""
    pace = {"maxSurge": surge, "maxUnavailable": unavailable}
    update = ("edit", {"pod.containers": [{"name": "c", "image": "app:2"}]})
    actions = [*[("start", 0)] * 3, ("unready", 0), *(("node", [index, "NoSchedule"]) for index in range(3)), update]
    return Sequence("ds", {"spec.updateStrategy": {"type": "RollingUpdate", "rollingUpdate": pace}}, actions)


CLAIM = {"storageClassName": "none", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
PAUSED_UNDER_A_QUOTA = Sequence(
    "deploy", {"spec.paused": True}, [("quota", {"pods": "1"}), ("edit", {"spec.replicas": 3})]
)
GIVEN_A_CLAIM_THAT_ITS_POD_LACKS = Sequence(
    "sts",
    {},
    [
        ("start", 0),
        ("recreate", {"spec.volumeClaimTemplates": [{"metadata": {"name": "d"}, "spec": CLAIM}]}),
        ("edit", {"spec.persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}),
    ],
)
# 1.34 does not notice that the last old pod has stopped, since the failed one is still there.
RECREATED_BESIDE_A_FAILED_POD = Sequence(
    "deploy",
    {"spec.strategy": {"type": "Recreate"}},
    [("fail", [0, 1]), ("start", 0), ("edit", {"pod.containers": [{"name": "c", "image": "app:2"}]}), ("stop", 0)],
)
# A NoSchedule taint reaches the status only with the edit.
TAINTED_AND_CLEARED = Sequence(
    "ds",
    {},
    [
        *[("start", 0)] * 3,
        ("node", [0, "NoSchedule"]),
        ("edit", {"spec.revisionHistoryLimit": 1}),
        *(("node", [index, state]) for state in ("NoSchedule", "usual") for index in (0, 2)),
    ],
)
# No pod that the budget selects changes in the last step, so its status stays.
RELABELLED_UNDER_A_BUDGET = Sequence("sts", {}, [("budget", {"maxUnavailable": 0}), ("start", 0), ("relabel", 0)])
# The failed pod comes back at its old revision.
FAILED_BEFORE_ITS_UPDATE = Sequence(
    "sts",
    {"spec.updateStrategy": {"type": "RollingUpdate", "rollingUpdate": None}},
    [("edit", {"pod.containers": [{"name": "c", "image": "app:2"}]}), ("fail", [0, 1])],
)
# The old ReplicaSet outlasts the limit for as long as its pod does.
RECREATED_AND_SCALED_TO_NONE = Sequence(
    "deploy",
    {"spec.revisionHistoryLimit": 0},
    [
        ("start", 0),
        ("edit", {"pod.containers": [{"name": "c", "image": "app:2"}]}),
        ("edit", {"spec.strategy": {"type": "Recreate", "rollingUpdate": None}}),
        ("edit", {"spec.replicas": 0}),
        ("stop", 0),
    ],
)


async def test_seeded_sequences(reference, subject):
    sequences = [generate(seed, length=10) for seed in range(13)]
    sequences += [updated_on_tainted_nodes(*pace) for pace in ((1, 0), ("50%", 0), (0, "100%"))]
    sequences += [PAUSED_UNDER_A_QUOTA, GIVEN_A_CLAIM_THAT_ITS_POD_LACKS, RECREATED_BESIDE_A_FAILED_POD]
    sequences += [
        TAINTED_AND_CLEARED,
        RELABELLED_UNDER_A_BUDGET,
        FAILED_BEFORE_ITS_UPDATE,
        RECREATED_AND_SCALED_TO_NONE,
    ]
    async with search_on(reference, subject) as search:
        differences = await asyncio.gather(*map(search.check, sequences))

    assert len({sequence.kind for sequence in sequences}) == 7
    assert search.comparisons > 60
    assert [(each.text, each.sequence) for each in differences if each] == []


async def test_a_planted_fault_is_found_and_shrunk(reference, subject, monkeypatch):
    monkeypatch.setattr(replicaset, "is_ready", lambda pod: False)
    monkeypatch.setattr(searching, "_PATIENCE_SECONDS", 2)
    sequence = Sequence("rs", {}, [("edit", {"spec.replicas": 2}), ("start", 0), ("fail", [0, 1])])
    async with search_on(reference, subject) as search:
        difference = await search.shrink(await search.play(sequence))

    assert difference.place == "rs.0.status.readyReplicas"
    assert difference.sequence.actions == [("start", 0)]
