"""The service proxy, upstream's kube-proxy: one model of where traffic should go, and three ways to send it there."""
