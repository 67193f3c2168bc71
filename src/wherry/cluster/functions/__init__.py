"""Users' functions as parts of a cluster: admission, controllers, scheduling, and the programs of containers."""
