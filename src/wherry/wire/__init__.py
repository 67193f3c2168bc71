"""Transports that know nothing of Kubernetes' objects: HTTP, gRPC, WebSockets, SPDY and plain forwarding."""
