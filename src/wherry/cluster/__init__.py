"""Wires the parts into a cluster. This is the only package that knows them all."""
