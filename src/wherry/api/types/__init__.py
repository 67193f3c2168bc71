"""The built-in types of Kubernetes 1.34, one generated module an API group, with their facts in `schema.json`."""
