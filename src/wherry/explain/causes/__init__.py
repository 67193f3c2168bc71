"""What can be wrong with each kind of object. One module a subject."""
