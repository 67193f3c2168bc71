"""DaemonSets: what each node needs, and the running totals that spare a look at the others."""
