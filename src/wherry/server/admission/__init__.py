"""Plugins that change or refuse a write, one a module."""
