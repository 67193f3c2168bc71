"""The plugins that filter and score nodes, each under the name of upstream's."""
