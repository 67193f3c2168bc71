"""Runs pods on any runtime that speaks the Container Runtime Interface, as upstream's `kuberuntime` does."""
