"""`cpugate wheel` and `cpugate merge`: one wheel with several builds, from an unchanged project."""
