"""What a distribution adds to Kubernetes. Each can be turned off by its name."""
