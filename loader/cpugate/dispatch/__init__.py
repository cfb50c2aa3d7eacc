"""Operators: their kernels by key, observers, and operators declared in Python."""
