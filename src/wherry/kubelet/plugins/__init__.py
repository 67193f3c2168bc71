"""Drivers that serve a node over sockets of their own."""
