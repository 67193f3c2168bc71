"""Reads all objects of any cluster, without harm to it, and keeps them in a file."""
