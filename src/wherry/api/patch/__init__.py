"""The three kinds of patch, over plain JSON. None changes its arguments; results share their untouched parts."""
