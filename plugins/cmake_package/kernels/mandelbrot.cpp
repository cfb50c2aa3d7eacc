#include "mandelbrot.hpp"

#include <algorithm>
#include <vector>

long count_inside(int side, int steps) {
    long inside = 0;
    std::vector<float> start(side), re(side), im(side);
    for (int x = 0; x < side; x++) {
        start[x] = 3 * (x + 0.5f) / side - 2;
    }
    for (int y = 0; y < side; y++) {
        float height = 3 * (y + 0.5f) / side - 1.5f;
        std::fill(re.begin(), re.end(), 0.0f);
        std::fill(im.begin(), im.end(), 0.0f);
        // A whole row steps at once, which vectorises. An escaped point ends as infinity or NaN.
        for (int step = 0; step < steps; step++) {
            for (int x = 0; x < side; x++) {
                float a = re[x];
                float b = im[x];
                re[x] = a * a - b * b + start[x];
                im[x] = 2 * a * b + height;
            }
        }
        for (int x = 0; x < side; x++) {
            inside += re[x] * re[x] + im[x] * im[x] <= 4;
        }
    }
    return inside;
}

const char *instruction_set() {
#if defined(__AVX512F__)
    return "avx512";
#elif defined(__AVX2__)
    return "avx2";
#elif defined(__SSE4_2__)
    return "sse4.2";
#elif defined(__ARM_FEATURE_SVE)
    return "sve";
#else
    return "baseline";
#endif
}
