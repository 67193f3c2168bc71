"""The public `Cluster` and `AsyncCluster`, and the programs that stand in for those of envtest."""
