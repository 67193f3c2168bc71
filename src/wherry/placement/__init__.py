"""Whether a pod fits a node. Nothing here does I/O."""
