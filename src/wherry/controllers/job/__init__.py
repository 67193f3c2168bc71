"""Jobs: what their pods have achieved, whether that ends them, and which pods come next."""
