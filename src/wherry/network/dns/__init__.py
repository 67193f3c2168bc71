"""The name server of a node, which does the work of CoreDNS."""
