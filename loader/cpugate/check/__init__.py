"""From inputs to a report. `scan` has the steps, and each of them is one module."""
