"""What a model may read of one tree, and the read-only tools that serve it."""
