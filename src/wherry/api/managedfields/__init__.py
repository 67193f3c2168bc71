"""Who set which field (`managedFields`), and server-side apply, which merges by that record."""
