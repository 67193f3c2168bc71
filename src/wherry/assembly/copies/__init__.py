"""A simulated cluster that begins with the objects of another, and never calls out."""
