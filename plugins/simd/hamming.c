#include <string.h>

#include "kernels.h"

/* Each `count_vectors` counts the differing bits of `n` bytes, a multiple of STRIDE.
 * On x86, a shuffle looks up the number of ones in each half of a byte, in `ones_in`. */

#if defined(__AVX512BW__)
#include <immintrin.h>
#define STRIDE 64
static uint64_t count_vectors(const uint8_t *a, const uint8_t *b, size_t n) {
    const __m512i ones_in = _mm512_set4_epi32(0x04030302, 0x03020201, 0x03020201, 0x02010100);
    const __m512i nibble = _mm512_set1_epi8(15);
    const __m512i zero = _mm512_setzero_si512();
    __m512i sums = zero;
    for (size_t i = 0; i < n; i += STRIDE) {
        __m512i x = _mm512_xor_si512(_mm512_loadu_si512(a + i), _mm512_loadu_si512(b + i));
        __m512i low = _mm512_and_si512(x, nibble);
        __m512i high = _mm512_and_si512(_mm512_srli_epi16(x, 4), nibble);
        x = _mm512_add_epi8(_mm512_shuffle_epi8(ones_in, low), _mm512_shuffle_epi8(ones_in, high));
        sums = _mm512_add_epi64(sums, _mm512_sad_epu8(x, zero));
    }
    return (uint64_t)_mm512_reduce_add_epi64(sums);
}

#elif defined(__AVX2__)
#include <immintrin.h>
#define STRIDE 32
static uint64_t count_vectors(const uint8_t *a, const uint8_t *b, size_t n) {
    const __m256i ones_in =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
    const __m256i nibble = _mm256_set1_epi8(15);
    const __m256i zero = _mm256_setzero_si256();
    __m256i sums = zero;
    for (size_t i = 0; i < n; i += STRIDE) {
        __m256i x = _mm256_xor_si256(_mm256_loadu_si256((const __m256i *)(a + i)),
                                     _mm256_loadu_si256((const __m256i *)(b + i)));
        __m256i low = _mm256_and_si256(x, nibble);
        __m256i high = _mm256_and_si256(_mm256_srli_epi16(x, 4), nibble);
        x = _mm256_add_epi8(_mm256_shuffle_epi8(ones_in, low), _mm256_shuffle_epi8(ones_in, high));
        sums = _mm256_add_epi64(sums, _mm256_sad_epu8(x, zero));
    }
    uint64_t lanes[4];
    _mm256_storeu_si256((__m256i *)lanes, sums);
    return lanes[0] + lanes[1] + lanes[2] + lanes[3];
}

#elif defined(__ARM_FEATURE_SVE)
#include <arm_sve.h>
#define STRIDE svcntb()
static uint64_t count_vectors(const uint8_t *a, const uint8_t *b, size_t n) {
    const svbool_t all = svptrue_b8();
    svuint64_t sums = svdup_n_u64(0);
    for (size_t i = 0; i < n; i += STRIDE) {
        svuint8_t x = sveor_u8_x(all, svld1_u8(all, a + i), svld1_u8(all, b + i));
        sums = svadd_u64_x(all, sums, svcnt_u64_x(all, svreinterpret_u64_u8(x)));
    }
    return svaddv_u64(all, sums);
}

#elif defined(__ARM_NEON)
#include <arm_neon.h>
#define STRIDE 64
static uint64_t count_vectors(const uint8_t *a, const uint8_t *b, size_t n) {
    uint64x2_t sums = vdupq_n_u64(0);
    for (size_t i = 0; i < n; i += STRIDE) {
        uint8x16_t ones = vdupq_n_u8(0);
        for (size_t at = i; at < i + STRIDE; at += 16) {
            ones = vaddq_u8(ones, vcntq_u8(veorq_u8(vld1q_u8(a + at), vld1q_u8(b + at))));
        }
#ifdef __ARM_FEATURE_DOTPROD
        sums = vpadalq_u32(sums, vdotq_u32(vdupq_n_u32(0), ones, vdupq_n_u8(1)));
#else
        sums = vpadalq_u32(sums, vpaddlq_u16(vpaddlq_u8(ones)));
#endif
    }
    return vgetq_lane_u64(sums, 0) + vgetq_lane_u64(sums, 1);
}

#elif defined(__POWER8_VECTOR__)
#include <altivec.h>
#define STRIDE 16
static uint64_t count_vectors(const uint8_t *a, const uint8_t *b, size_t n) {
    __vector unsigned long long sums = {0, 0};
    for (size_t i = 0; i < n; i += STRIDE) {
        sums += vec_popcnt((__vector unsigned long long)(vec_xl(0, a + i) ^ vec_xl(0, b + i)));
    }
    return sums[0] + sums[1];
}
#endif

static uint64_t count_ones(uint64_t x) {
#ifdef __POPCNT__
    return (uint64_t)__builtin_popcountll(x);
#else
    /* Sum the bits in pairs, then in fours, then in bytes, and add up the bytes. */
    x -= (x >> 1) & 0x5555555555555555u;
    x = (x & 0x3333333333333333u) + ((x >> 2) & 0x3333333333333333u);
    x = (x + (x >> 4)) & 0x0f0f0f0f0f0f0f0fu;
    return (x * 0x0101010101010101u) >> 56;
#endif
}

uint64_t simd_hamming(const uint8_t *a, const uint8_t *b, size_t n) {
    uint64_t count = 0;
    size_t i = 0;
#ifdef STRIDE
    i = n - n % STRIDE;
    count = count_vectors(a, b, i);
#endif
    for (; i + 8 <= n; i += 8) {
        uint64_t x, y;
        memcpy(&x, a + i, 8);
        memcpy(&y, b + i, 8);
        count += count_ones(x ^ y);
    }
    for (; i < n; i++) {
        count += count_ones(a[i] ^ b[i]);
    }
    return count;
}
