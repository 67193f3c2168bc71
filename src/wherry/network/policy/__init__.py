"""NetworkPolicy: who may talk to each of a node's pods, and whom it may talk to."""
