"""A what-if on 90 nodes of 32 CPUs: does the workload still fit if a third of them are lost?"""

from wherry import Cluster

SEARCH = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: search}
spec:
  replicas: 63
  selector: {matchLabels: {app: search}}
  template:
    metadata: {labels: {app: search}}
    spec:
      containers: [{name: search, image: "search:1", resources: {requests: {cpu: 20, memory: 40Gi}}}]
"""


def report(cluster: Cluster, when: str) -> None:
    ready = cluster.get("deployment", "search")["status"]["readyReplicas"]
    print(f"{when}: {ready} of 63 replicas are ready.")
    for pod in cluster.list("pods", fields="status.phase=Pending")[:1]:
        print(" ", pod["status"]["conditions"][0]["message"])


with Cluster(nodes=90, virtual_time=True) as cluster:
    cluster.apply(SEARCH)
    cluster.settle()
    report(cluster, "With all nodes")

    for number in range(1, 91, 3):
        cluster.node(f"node-{number}").stop()
    cluster.advance(minutes=15)  # Kubernetes evicts the pods of one lost node every ten seconds.
    report(cluster, "A quarter of an hour after losing a third")
