"""The kubelet, which runs the pods that are bound to a node.

`kubelet` has the sync loop, and `pods` the work on one pod. `container` is what they share with a runtime.
`kuberuntime` drives a real runtime over `cri`, with the help of `images`, `volumes` and `plugins`.
"""
