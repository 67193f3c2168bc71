"""The life of one pod on a node: what is so, what to do next, and what to report."""
