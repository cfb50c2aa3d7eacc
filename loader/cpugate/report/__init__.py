"""The result of a scan: its model, its JSON, its words, and how it differs from a baseline."""
