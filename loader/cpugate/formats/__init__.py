"""ELF, PE, Mach-O and static archives, each read as `Library` facts."""
