"""A node's networking: the pod network, kube-proxy, DNS and NetworkPolicy."""
