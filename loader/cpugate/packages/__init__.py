"""Installed packages: who owns a file, environments, and lock files."""
