"""Making packets arrive: the pod network, the service proxy, DNS and policy."""
