#include "kernels.h"
#include "vector.h"

#ifdef _MSC_VER
#define SPECIALISED static __forceinline
#else
#define SPECIALISED static inline __attribute__((always_inline))
#endif

enum term {
    PRODUCT,
    SQUARED_DIFFERENCE
};
enum {
    WORTH_ALIGNING = 256
};

SPECIALISED floats accumulate(enum term term, floats a, floats b, floats sum) {
    if (term == SQUARED_DIFFERENCE) {
        floats difference = subtract(a, b);
        return multiply_add(difference, difference, sum);
    }
    return multiply_add(a, b, sum);
}

/* Handles one vector at index `at`, which may lie partly or wholly past the end. */
SPECIALISED floats finish(enum term term, const float *a, const float *b, size_t at, size_t n,
                          floats sum) {
    if (at >= n) {
        return sum;
    }
    if (n - at >= LANES) {
        return accumulate(term, load(a + at), load(b + at), sum);
    }
    return accumulate(term, load_part(a + at, 0, n - at), load_part(b + at, 0, n - at), sum);
}

/* Four sums hide the latency of the addition. */
SPECIALISED float reduce(enum term term, const float *a, const float *b, size_t n) {
    floats s0 = splat(0);
    floats s1 = splat(0);
    floats s2 = splat(0);
    floats s3 = splat(0);
    size_t i = 0;
    /* A load across two cache lines costs double, so step to where `a` is aligned. That only
     * rotates the partial sums: the result does not depend on the address. */
    size_t past = (uintptr_t)a / sizeof(float) % LANES;
    if (past && n >= WORTH_ALIGNING) {
        i = LANES - past;
        s3 = accumulate(term, load_part(a, past, i), load_part(b, past, i), s3);
    }
    for (; i + 4 * LANES <= n; i += 4 * LANES) {
        s0 = accumulate(term, load(a + i), load(b + i), s0);
        s1 = accumulate(term, load(a + i + LANES), load(b + i + LANES), s1);
        s2 = accumulate(term, load(a + i + 2 * LANES), load(b + i + 2 * LANES), s2);
        s3 = accumulate(term, load(a + i + 3 * LANES), load(b + i + 3 * LANES), s3);
    }
    s0 = finish(term, a, b, i, n, s0);
    s1 = finish(term, a, b, i + LANES, n, s1);
    s2 = finish(term, a, b, i + 2 * LANES, n, s2);
    s3 = finish(term, a, b, i + 3 * LANES, n, s3);
    return sum_lanes(add(add(s0, s2), add(s1, s3)));
}

float simd_dot(const float *a, const float *b, size_t n) {
    return reduce(PRODUCT, a, b, n);
}

float simd_sqdist(const float *a, const float *b, size_t n) {
    return reduce(SQUARED_DIFFERENCE, a, b, n);
}

void simd_axpy(float alpha, const float *x, float *y, size_t n) {
    size_t i = 0;
    /* One by one until `y` is aligned, then by vectors, then the rest. */
    for (; i < n && (uintptr_t)(y + i) / sizeof(float) % LANES; i++) {
        y[i] += alpha * x[i];
    }
    for (; i + LANES <= n; i += LANES) {
        store(y + i, multiply_add(splat(alpha), load(x + i), load(y + i)));
    }
    for (; i < n; i++) {
        y[i] += alpha * x[i];
    }
}
