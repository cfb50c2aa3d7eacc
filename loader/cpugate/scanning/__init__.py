"""Judge many files at once: walking, workers, configuration, checks across files, the report."""
