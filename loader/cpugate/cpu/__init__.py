"""Feature tables, the host, and named and recorded targets."""
