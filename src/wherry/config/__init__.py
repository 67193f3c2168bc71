"""A cluster's settings, how they are read, and the addresses that follow from them."""
