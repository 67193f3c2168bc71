"""The controllers that furnish a cluster and clear up after it."""
