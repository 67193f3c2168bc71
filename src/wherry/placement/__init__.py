"""The rules for whether a pod fits a node, shared by the scheduler, the kubelet and `why`. Nothing here does I/O."""
