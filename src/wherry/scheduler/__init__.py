"""Choosing a node for each pod."""
