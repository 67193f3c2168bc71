"""The real nodes of a `Cluster`, in namespaces of their own that end with it.

The control plane stays in the test's process, so functions and faults work as on simulated nodes. Three more follow:

- The reaper (`main`) stays outside the namespaces. It outlives a killed test just long enough to remove what the kernel
  does not: a folder, and cgroups.
- The init is the first process of a PID namespace. When it ends, the kernel ends every container, and drops the mounts,
  links and firewall rules.
- The agent runs the nodes, and makes the sockets by which the control plane reaches into their network.
"""
