#include <cpugate/plugin.h>

static int count(cpugate_call *call) {
    const uint8_t *text = call->arguments[0].array.data;
    const uint8_t wanted = call->arguments[1].u8;
    int64_t length = call->arguments[0].array.length;
    int64_t total = 0;
    int64_t i = 0;
    /* A count in one byte lets the compiler use every lane of a vector. */
    for (; i + 128 <= length; i += 128) {
        uint8_t found = 0;
        for (int j = 0; j < 128; j++) {
            found += text[i + j] == wanted;
        }
        total += found;
    }
    for (; i < length; i++) {
        total += text[i] == wanted;
    }
    call->result.i64 = total;
    return CPUGATE_OK;
}

static int upper(cpugate_call *call) {
    uint8_t *text = call->arguments[0].array.data;
    int64_t length = call->arguments[0].array.length;
    for (int64_t i = 0; i < length; i++) {
        text[i] -= text[i] >= 'a' && text[i] <= 'z' ? 32 : 0;
    }
    return CPUGATE_OK;
}

CPUGATE_PLUGIN(registry) {
    CPUGATE_OP(registry, "textstats::count(u8[n] text, u8 byte) -> i64", count);
    CPUGATE_OP(registry, "textstats::upper(mut u8[n] text) -> void", upper);
    return CPUGATE_OK;
}
