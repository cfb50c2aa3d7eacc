"""The chooser: a small extension module that opens the best build of the real one."""
