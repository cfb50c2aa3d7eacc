// Affine quantisation and integer dot products. The loops are plain, and the compiler vectorises
// them for each target. Nothing is summed in floating point, so every build gives the same bits.
#include <algorithm>
#include <cmath>
#include <cpugate/plugin.hpp>
#include <stdexcept>

namespace {

using cpugate::array;
using cpugate::result;

// The integer q stands for (q - zero) * scale.
struct Affine {
    float scale;
    int32_t zero;
};
CPUGATE_STRUCT(Affine, scale, zero);

void check(Affine map) {
    if (!(map.scale > 0) || std::isinf(map.scale)) {
        throw std::invalid_argument("scale must be positive and finite");
    }
    if (map.zero < -128 || map.zero > 127) {
        throw std::invalid_argument("zero must lie between -128 and 127");
    }
}

// Rounds half away from zero, and saturates. NaN becomes the zero point.
void quantise(array<const float> x, Affine map, result<int8_t> q) {
    check(map);
    for (int64_t i = 0; i < x.size(); i++) {
        float steps = x[i] / map.scale;
        // Clamped as bits: compilers won't vectorise a comparison of floats, which may trap.
        int32_t bits;
        std::memcpy(&bits, &steps, sizeof bits);
        constexpr int32_t infinity = 0x7f800000;
        constexpr int32_t limit = 0x43800000; // 256.0f
        int32_t size = bits & INT32_MAX;
        int32_t unless_nan = -static_cast<int32_t>(size <= infinity); // all ones, or zero for NaN
        size = std::min(size, limit) & unless_nan;
        std::memcpy(&steps, &size, sizeof steps);
        int32_t rounded = (static_cast<int32_t>(2 * steps) + 1) >> 1;
        int32_t with_sign = bits < 0 ? -rounded : rounded;
        q[i] = static_cast<int8_t>(std::clamp(with_sign + map.zero, -128, 127));
    }
}

void dequantise(array<const int8_t> q, Affine map, result<float> x) {
    check(map);
    for (int64_t i = 0; i < q.size(); i++) {
        x[i] = static_cast<float>(q[i] - map.zero) * map.scale;
    }
}

// The sum of `Product` over pairs of bytes.
template <class Byte, int32_t Product(Byte, Byte)> struct Dot {
    int64_t operator()(array<const Byte> a, array<const Byte> b) const {
        constexpr int64_t block = 1 << 16; // the sum of this many products fits in 32 bits
        int64_t total = 0;
        for (int64_t start = 0; start < a.size(); start += block) {
            int32_t sum = 0;
            int64_t end = std::min(start + block, a.size());
            for (int64_t i = start; i < end; i++) {
                sum += Product(a[i], b[i]);
            }
            total += sum;
        }
        return total;
    }
};

int32_t of_bytes(int8_t a, int8_t b) {
    return a * b;
}

// The low four bits, as a signed number.
int16_t nibble(int bits) {
    return static_cast<int16_t>(((bits & 15) ^ 8) - 8);
}

int32_t of_nibbles(uint8_t a, uint8_t b) {
    return static_cast<int16_t>(nibble(a) * nibble(b) + nibble(a >> 4) * nibble(b >> 4));
}

} // namespace

#define AFFINE "struct{f32 scale, i32 zero}"
#define NIBBLES "qa(qi4x2 p=u8)"

CPUGATE_PLUGIN(registry) {
    CPUGATE_OP(registry, "quant::quantise(f32[n] x, " AFFINE " map) -> i8[n]", quantise);
    CPUGATE_OP(registry, "quant::dequantise(i8[n] q, " AFFINE " map) -> f32[n]", dequantise);
    CPUGATE_OP(registry, "quant::dot8(i8[n] a, i8[n] b) -> i64", Dot<int8_t, of_bytes>());
    CPUGATE_OP(registry, "quant::dot4(" NIBBLES "[n] a, " NIBBLES "[n] b) -> i64",
               Dot<uint8_t, of_nibbles>());
    return CPUGATE_OK;
}
