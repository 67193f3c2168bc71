"""A drill: for how long is the shop short of replicas when a node dies, and what does a shorter toleration buy?"""

from wherry import Cluster

SHOP = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 6
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      containers: [{name: shop, image: "shop:1"}]
"""
IMPATIENT = {
    "key": "node.kubernetes.io/unreachable",
    "effect": "NoExecute",
    "operator": "Exists",
    "tolerationSeconds": 30,
}


def drill(cluster: Cluster) -> None:
    began, ready = cluster.now, 6
    cluster.node("node-1").stop()
    for _ in range(60):
        cluster.advance(seconds=10)
        if ready != (ready := cluster.get("deployment", "shop")["status"].get("readyReplicas", 0)):
            print(f"  after {cluster.now - began}, {ready} of 6 replicas are ready")


cluster = Cluster(nodes=3, virtual_time=True, seed=1, apply=SHOP)


@cluster.simulate(image="shop:*")
def shop(container):
    container.sleep(20)  # It warms its cache.
    container.ready()


with cluster:
    cluster.advance(minutes=1)
    healthy = cluster.snapshot()
    print("With the default toleration:")
    drill(cluster)

    cluster.restore(healthy)
    cluster.patch("deployment", "shop", {"spec": {"template": {"spec": {"tolerations": [IMPATIENT]}}}})
    cluster.advance(minutes=5)
    print("With a toleration of 30 seconds:")
    drill(cluster)
