"""Puts a control plane under load from outside, and verifies every answer, mostly after the clock has stopped."""
