"""The two runtimes that a kubelet can be given: containerd, and a simulated one."""
