"""The controllers that list the pods behind each Service."""
