"""What runs containers, or pretends to."""
