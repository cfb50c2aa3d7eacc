#include "kernels.h"

#if defined(__SSE4_2__) && defined(__x86_64__)
#include <nmmintrin.h>
#elif defined(__ARM_FEATURE_CRC32)
#include <arm_acle.h>
#endif

#define CASTAGNOLI 0x82f63b78u

/* tables[k][byte]: the remainder of that byte followed by k zero bytes. */
static uint32_t tables[8][256];

static uint32_t add_byte(uint32_t crc, uint8_t byte) {
    return tables[0][(crc ^ byte) & 255] ^ (crc >> 8);
}

static uint32_t add_word(uint32_t crc, const uint8_t *p) {
    uint64_t word = (uint64_t)p[0] | (uint64_t)p[1] << 8 | (uint64_t)p[2] << 16 |
                    (uint64_t)p[3] << 24 | (uint64_t)p[4] << 32 | (uint64_t)p[5] << 40 |
                    (uint64_t)p[6] << 48 | (uint64_t)p[7] << 56;
#if defined(__SSE4_2__) && defined(__x86_64__)
    return (uint32_t)_mm_crc32_u64(crc, word);
#elif defined(__ARM_FEATURE_CRC32)
    return __crc32cd(crc, word);
#else
    word ^= crc;
    crc = 0;
    for (int k = 0; k < 8; k++) {
        crc ^= tables[7 - k][(word >> (8 * k)) & 255];
    }
    return crc;
#endif
}

void simd_crc32c_prepare(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) {
            crc = (crc >> 1) ^ ((crc & 1) ? CASTAGNOLI : 0);
        }
        tables[0][byte] = crc;
    }
    for (int k = 1; k < 8; k++) {
        for (int byte = 0; byte < 256; byte++) {
            tables[k][byte] = add_byte(tables[k - 1][byte], 0);
        }
    }
}

uint32_t simd_crc32c(const uint8_t *data, size_t n, uint32_t seed) {
    uint32_t crc = ~seed;
    size_t i = 0;
    for (; i + 8 <= n; i += 8) {
        crc = add_word(crc, data + i);
    }
    for (; i < n; i++) {
        crc = add_byte(crc, data[i]);
    }
    return ~crc;
}
