"""CustomResourceDefinition, and the kinds that definitions define."""
