"""The wheels that an installer would give a machine. It takes the extra `index`.

Nothing is built, installed or run.
"""
