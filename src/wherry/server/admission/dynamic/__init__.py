"""Admission that a cluster's own objects set up: webhooks, and policies written in CEL."""
