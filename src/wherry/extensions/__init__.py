"""Users' Python functions, which act as admission plugins, controllers, scheduler extenders and containers."""
