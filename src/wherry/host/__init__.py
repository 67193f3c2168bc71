"""Works on the machine itself: namespaces, mounts, supervised processes and installed programs."""
