"""Base classes and helpers that several controllers share."""
