"""StatefulSets: the identity of each member, and the order in which members come and go."""
