/* The widest vector of floats that this build may use, behind one set of names. */
#ifndef SIMD_VECTOR_H
#define SIMD_VECTOR_H

#include <stddef.h>
#include <string.h>

#if defined(__AVX512F__)
#include <immintrin.h>
typedef __m512 floats;
#define LANES 16
#define splat _mm512_set1_ps
#define load _mm512_loadu_ps
#define store _mm512_storeu_ps
#define add _mm512_add_ps
#define subtract _mm512_sub_ps
#define multiply_add _mm512_fmadd_ps

#elif defined(__AVX__)
#include <immintrin.h>
typedef __m256 floats;
#define LANES 8
#define splat _mm256_set1_ps
#define load _mm256_loadu_ps
#define store _mm256_storeu_ps
#define add _mm256_add_ps
#define subtract _mm256_sub_ps
#ifdef __FMA__
#define multiply_add _mm256_fmadd_ps
#else
#define multiply_add(a, b, c) add(_mm256_mul_ps(a, b), c)
#endif

#elif defined(__SSE2__) || defined(_M_X64)
#include <emmintrin.h>
typedef __m128 floats;
#define LANES 4
#define splat _mm_set1_ps
#define load _mm_loadu_ps
#define store _mm_storeu_ps
#define add _mm_add_ps
#define subtract _mm_sub_ps
#define multiply_add(a, b, c) add(_mm_mul_ps(a, b), c)

#elif defined(__ARM_FEATURE_SVE)
#include <arm_sve.h>
typedef svfloat32_t floats;
#define LANES svcntw()
#define splat svdup_n_f32
#define load(from) svld1_f32(svptrue_b32(), from)
#define store(to, v) svst1_f32(svptrue_b32(), to, v)
#define add(a, b) svadd_f32_x(svptrue_b32(), a, b)
#define subtract(a, b) svsub_f32_x(svptrue_b32(), a, b)
#define multiply_add(a, b, c) svmla_f32_x(svptrue_b32(), c, a, b)

#elif defined(__ARM_NEON)
#include <arm_neon.h>
typedef float32x4_t floats;
#define LANES 4
#define splat vdupq_n_f32
#define load vld1q_f32
#define store vst1q_f32
#define add vaddq_f32
#define subtract vsubq_f32
#ifdef __ARM_FEATURE_FMA
#define multiply_add(a, b, c) vfmaq_f32(c, a, b)
#else
#define multiply_add(a, b, c) vmlaq_f32(c, a, b)
#endif

#elif defined(__VSX__)
#include <altivec.h>
typedef __vector float floats;
#define LANES 4
#define splat(x) vec_splats((float)(x))
#define load(from) vec_xl(0, from)
#define store(to, v) vec_xst(v, 0, to)
#define add vec_add
#define subtract vec_sub
#define multiply_add vec_madd

#else
typedef float floats;
#define LANES 1
#define splat(x) (x)
#define load(from) (*(from))
#define store(to, v) (*(to) = (v))
#define add(a, b) ((a) + (b))
#define subtract(a, b) ((a) - (b))
#define multiply_add(a, b, c) ((a) * (b) + (c))
#endif

/* `count` floats in the lanes from `first` on, and zero in the others. Nothing else is read. */
static inline floats load_part(const float *from, size_t first, size_t count) {
#if defined(__AVX512F__)
    const float *lane_zero = (const float *)((size_t)from - first * sizeof(float));
    return _mm512_maskz_loadu_ps((__mmask16)(((1u << count) - 1) << first), lane_zero);
#elif defined(__ARM_FEATURE_SVE)
    svbool_t before = svwhilelt_b32_u64(0, first);
    return svsplice_f32(before, splat(0), svld1_f32(svwhilelt_b32_u64(0, count), from));
#else
    float lanes[LANES] = {0};
    memcpy(lanes + first, from, count * sizeof(float));
    return load(lanes);
#endif
}

/* Folding by halves gives the same bits however the lanes are rotated. */
static inline float sum_lanes(floats v) {
    float lanes[64]; /* SVE's limit */
    store(lanes, v);
#ifdef __GNUC__
#pragma GCC unroll 4
#endif
    for (size_t width = LANES; width > 1; width -= width / 2) {
        for (size_t i = 0; i < width / 2; i++) {
            lanes[i] += lanes[i + width - width / 2];
        }
    }
    return lanes[0];
}

#endif
