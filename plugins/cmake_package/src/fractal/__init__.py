"""The area of the Mandelbrot set, at the best speed of the CPU."""

from fractal._core import area, instruction_set

__all__ = ["area", "instruction_set"]
