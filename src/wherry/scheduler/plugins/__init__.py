"""What makes a node unfit for a pod, or better than another: one subject a module."""
