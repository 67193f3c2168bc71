"""A live, read-only page about a cluster.

The process follows the cluster and sends the browser only what fits on a page, so a large cluster costs it no more.
"""
