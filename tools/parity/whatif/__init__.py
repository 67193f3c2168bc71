"""Compares the answers of `wherry what-if` with what then happens on upstream's control plane."""
