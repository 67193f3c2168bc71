"""Real nodes on this machine: one in this process, or several in namespaces of their own."""
