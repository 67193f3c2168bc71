"""What the kubelet and its runtimes share, as in upstream's `container` package: a pod's state and its inputs."""
