"""Controllers of rights, quotas, certificates and tokens."""
