"""The controllers that keep Nodes, routes and load balancers in step with a cloud provider."""
