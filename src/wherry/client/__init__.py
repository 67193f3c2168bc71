"""How any component talks to a cluster, whether in its process or across a network."""
