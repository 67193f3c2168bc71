"""Real nodes: one in the cluster's own process, or several with namespaces and a process each."""
