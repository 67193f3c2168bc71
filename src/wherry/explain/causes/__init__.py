"""The checks for what can be wrong with each kind of object, with one module for each subject."""
