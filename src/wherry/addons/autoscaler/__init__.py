"""The cluster autoscaler: node groups grow for pending pods, and shrink by their idle nodes."""
