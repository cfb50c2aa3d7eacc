// An ordinary nanobind module. Nothing here knows that it is built several times.
#include <nanobind/nanobind.h>

#include "mandelbrot.hpp"

namespace nb = nanobind;

static double area(int side, int steps) {
    if (side < 1 || steps < 1) throw nb::value_error("side and steps must be positive");
    return 9.0 * count_inside(side, steps) / side / side;
}

NB_MODULE(_core, module) {
    module.def("area", area, nb::arg("side") = 512, nb::arg("steps") = 200,
               "Estimate the area of the Mandelbrot set.");
    module.def("instruction_set", instruction_set);
}
