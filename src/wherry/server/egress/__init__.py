"""The server's own calls to other servers: webhooks, aggregated APIs, kubelets and pods."""
