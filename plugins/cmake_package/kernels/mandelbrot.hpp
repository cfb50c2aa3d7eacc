#pragma once

// How many points of a grid over [-2, 1] x [-1.5, 1.5] have not escaped after `steps` steps.
long count_inside(int side, int steps);

// The widest vector instructions that this build was compiled with.
const char *instruction_set();
