"""The few kinds and subresources that have effects beyond their own object."""
