"""Reconciling objects with objects: one module a controller."""
