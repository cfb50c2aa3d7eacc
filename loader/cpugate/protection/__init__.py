"""`protect()`: judge each file that Python or ctypes is about to open."""
