#include <cpugate/plugin.h>

#include "kernels.h"

static int dot(cpugate_call *call) {
    cpugate_array a = call->arguments[0].array;
    cpugate_array b = call->arguments[1].array;
    call->result.f32 = simd_dot(a.data, b.data, (size_t)a.length);
    return CPUGATE_OK;
}

static int sqdist(cpugate_call *call) {
    cpugate_array a = call->arguments[0].array;
    cpugate_array b = call->arguments[1].array;
    call->result.f32 = simd_sqdist(a.data, b.data, (size_t)a.length);
    return CPUGATE_OK;
}

static int axpy(cpugate_call *call) {
    cpugate_array x = call->arguments[1].array;
    cpugate_array y = call->arguments[2].array;
    uintptr_t from = (uintptr_t)x.data;
    uintptr_t to = (uintptr_t)y.data;
    uintptr_t apart = from < to ? to - from : from - to;
    /* With partial overlap, the result would depend on the build's vector width. */
    if (apart && apart < (size_t)x.length * sizeof(float)) {
        return cpugate_fail(call, "x and y overlap in part; pass a copy of x");
    }
    simd_axpy(call->arguments[0].f32, x.data, y.data, (size_t)x.length);
    return CPUGATE_OK;
}

static int hamming(cpugate_call *call) {
    cpugate_array a = call->arguments[0].array;
    cpugate_array b = call->arguments[1].array;
    call->result.u64 = simd_hamming(a.data, b.data, (size_t)a.length);
    return CPUGATE_OK;
}

static int crc32c(cpugate_call *call) {
    cpugate_array data = call->arguments[0].array;
    call->result.u32 = simd_crc32c(data.data, (size_t)data.length, call->arguments[1].u32);
    return CPUGATE_OK;
}

CPUGATE_PLUGIN(registry) {
    simd_crc32c_prepare();
    CPUGATE_OP(registry, "simd::dot(f32[n] a, f32[n] b) -> f32", dot);
    CPUGATE_OP(registry, "simd::sqdist(f32[n] a, f32[n] b) -> f32", sqdist);
    CPUGATE_OP(registry, "simd::axpy(f32 alpha, f32[n] x, mut f32[n] y) -> void", axpy);
    CPUGATE_OP(registry, "simd::hamming(u8[n] a, u8[n] b) -> u64", hamming);
    CPUGATE_OP(registry, "simd::crc32c(u8[n] data, u32 seed = 0) -> u32", crc32c);
    return CPUGATE_OK;
}
