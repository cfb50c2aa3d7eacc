"""`cpugate wheel` and `cpugate merge`: one wheel with several builds, from an unchanged project.

`pipeline` has the steps in order, and is the place to start reading.
"""
