"""Run a command, on this CPU or an emulated one, and explain its death by SIGILL."""
