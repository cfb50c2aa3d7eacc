"""Operators as PyTorch's own. Only `cpugate.torch` imports this."""
