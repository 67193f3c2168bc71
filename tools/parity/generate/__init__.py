"""Finds differences in defaults and validation, by sending two servers objects made from the schema."""
