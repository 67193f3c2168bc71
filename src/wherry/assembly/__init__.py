"""Puts the components together: a control plane, a kubelet, and the process that runs either."""
