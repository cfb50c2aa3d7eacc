/* A unit that holds only a stamp, for linking into code that no C compiler makes, such as Rust. */
#include "stamp.h"
