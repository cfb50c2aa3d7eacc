"""The way out, worded once for the loader, `protect()`, `run` and `doctor`."""
