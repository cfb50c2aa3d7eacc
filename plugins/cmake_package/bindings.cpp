// An ordinary nanobind module. Nothing here knows that it is built several times.
#include <nanobind/nanobind.h>

#include <new>

#include "mandelbrot.hpp"

namespace nb = nanobind;

struct Grid {
    explicit Grid(int points) : side(points) {
        if (side < 1) {
            throw nb::value_error("side must be positive");
        }
    }
    double area(int steps) const {
        return 9.0 * count_inside(side, steps) / side / side;
    }
    int side;
};

NB_MODULE(_core, module) {
    nb::class_<Grid>(module, "Grid")
        .def(nb::init<int>(), nb::arg("side"))
        .def_ro("side", &Grid::side)
        .def("area", &Grid::area, nb::arg("steps") = 200, "Estimate the Mandelbrot set's area.")
        .def("__getstate__", [](const Grid &grid) { return grid.side; })
        .def("__setstate__", [](Grid &grid, int side) { new (&grid) Grid(side); });
    module.def("instruction_set", instruction_set);
}
