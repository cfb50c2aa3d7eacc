"""Judge builds against targets, choose among them, and report."""
