"""The controllers of cloud-controller-manager, which keep Nodes, routes and load balancers in step with a cloud."""
