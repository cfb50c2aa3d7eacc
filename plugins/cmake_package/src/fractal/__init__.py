"""The area of the Mandelbrot set, at the best speed of the CPU."""

from fractal._core import Grid, instruction_set

__all__ = ["Grid", "instruction_set"]
