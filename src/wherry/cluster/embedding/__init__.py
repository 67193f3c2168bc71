"""The parts behind the methods of `Cluster` and `AsyncCluster`."""
