"""The pod network: how a packet gets from a pod to any other, and out of the cluster."""
