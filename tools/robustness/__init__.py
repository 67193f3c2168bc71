"""Clients write, read and watch while servers and etcd are killed, paused and cut off. A checker judges the record."""
