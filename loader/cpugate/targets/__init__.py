"""Machines to judge against: named CPUs, recorded hosts, and this one."""
