"""The aggregation layer: APIs that other servers provide behind this one."""
