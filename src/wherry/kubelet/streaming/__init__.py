"""The streaming server of a runtime that has none of its own. Upstream's counterpart is `cri/streaming`."""
