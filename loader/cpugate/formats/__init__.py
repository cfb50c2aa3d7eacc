"""ELF, PE, Mach-O, static archives and wheels, each read as `Library` facts."""
