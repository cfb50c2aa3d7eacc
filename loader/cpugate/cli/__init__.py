"""The command line: one file a command, and the renderings of a report."""
