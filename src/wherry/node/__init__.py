"""Making pods real."""
