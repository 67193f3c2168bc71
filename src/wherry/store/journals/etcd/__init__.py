"""A journal in etcd, which several servers can share. Only `layout` can be imported without loading gRPC."""
