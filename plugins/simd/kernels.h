/* The kernels know nothing of cpugate; plugin.c offers them as operators. */
#ifndef SIMD_KERNELS_H
#define SIMD_KERNELS_H

#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__) && !defined(_WIN32)
#pragma GCC visibility push(hidden)
#endif

float simd_dot(const float *a, const float *b, size_t n);
float simd_sqdist(const float *a, const float *b, size_t n);
void simd_axpy(float alpha, const float *x, float *y, size_t n);
uint64_t simd_hamming(const uint8_t *a, const uint8_t *b, size_t n);
void simd_crc32c_prepare(void); /* once, before simd_crc32c */
uint32_t simd_crc32c(const uint8_t *data, size_t n, uint32_t seed);

#if defined(__GNUC__) && !defined(_WIN32)
#pragma GCC visibility pop
#endif

#endif
