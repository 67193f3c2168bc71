"""All that is particular to HAProxy: its configuration, and its processes."""
