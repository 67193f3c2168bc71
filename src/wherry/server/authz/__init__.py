"""Whether a caller may."""
