"""Feature tables, and the detection of this machine."""
