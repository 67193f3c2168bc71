"""Serves the kinds that CustomResourceDefinitions define."""
