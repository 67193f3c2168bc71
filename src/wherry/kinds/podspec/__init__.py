"""The pod spec, which pods and the templates of all workloads share."""
