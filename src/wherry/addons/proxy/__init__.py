"""The proxy that serves Ingresses and Gateways. It is HAProxy, and wherry is not in the path of a request."""
