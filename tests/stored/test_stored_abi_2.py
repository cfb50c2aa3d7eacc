"""Plugin ABI 2, written out here so that no later change can move it."""

import pickle

import pytest

import cpugate
from support.specimens import failure, library, plugin_source, with_plugins

# It includes none of our headers.
PLUGIN = r"""
#include <stddef.h>
#include <stdint.h>
#define MAGIC "\0S\\s\":^p*L}"
#define ABI MAGIC "CPUGATE_ABI=2"
const char stamp[] = MAGIC "TF_PLAT_STR_VERSION=1.0" MAGIC "__linux__=1" MAGIC "__x86_64__=1"
    MAGIC "CPUGATE_STAMP_VERSION=1.1";
typedef union {
    struct { int64_t *data; const int64_t *shape; int64_t length; int32_t rank; } array;
    struct { const char *data; int64_t length; } str;
    struct { int64_t *object; void (*release)(void *); } handle;
    float c64[2];
    uint16_t bf16;
    int64_t i64;
    uint64_t room[4];
} value;
struct call {
    uint32_t version, size; value result; const value *arguments; void *data;
    char *message; size_t capacity; value *results;
    int (*allocate)(struct call *, uint32_t, uint32_t, const int64_t *); uint64_t absent;
};
struct registry {
    uint32_t version, size;
    void (*add)(struct registry *, const char *, const char *, int (*)(struct call *), void *,
                uint32_t);
    char *message; size_t capacity;
    void (*note)(struct registry *, const char *);
    void *(*shared_state)(struct registry *, const char *, size_t,
                          int (*)(struct registry *, void *));
};
static int start(struct registry *registry, void *state) { *(int64_t *)state = 40; return 0; }
static void release(void *object) { ++*(int64_t *)object; }
static int facts(struct call *call) {
    const value *a = call->arguments;
    int64_t found[] = {call->version, a[0].array.rank, a[0].array.shape[1], a[1].str.length,
                       a[2].c64[1], a[3].bf16, call->absent};
    int64_t count = sizeof found / sizeof *found;
    if (call->allocate(call, 0, 1, &count)) return 2;
    for (int i = 0; i < count; i++) call->results[0].array.data[i] = found[i];
    call->results[1].handle.object = call->data;
    call->results[1].handle.release = release;
    return 0;
}
static int read(struct call *call) {
    call->result.i64 = *call->arguments[0].handle.object;
    return 0;
}
int cpugate_register(struct registry *registry) {
    void *state = registry->shared_state(registry, ABI, 8, start);
    registry->add(registry, ABI, MAGIC "CPUGATE_OP=two::f(strided i64[...] x, str s = 'a@b', "
                  "c64 z = 3j, bf16 h = 1, f32? y = None) -> (i64[*], handle<H>)@2:@two.c:1",
                  facts, state, 0);
    registry->add(registry, ABI, MAGIC "CPUGATE_OP=two::f(handle<H> h) -> i64"
                  "@2:(handle<H>) -> i64@two.cpp:2", read, NULL, 0);
    registry->note(registry, ABI MAGIC "CPUGATE_DOC=two::f@Says@all.");
    registry->note(registry, ABI MAGIC "CPUGATE_OPTIONAL=two::g");
    registry->note(registry, ABI MAGIC "CPUGATE_OVERRIDE=two::f");
    return 0;
}
"""
CALLS = """
import numpy
f = cpugate.ops.two.f
numbers, handle = f(numpy.zeros(9, "i8")[::3])
print(numbers.tolist(), f(handle), "Says@all." in f.__doc__)
f(numpy.zeros(1, "i8"))
print(f(handle))
"""


def test_a_plugin_of_abi_2(tmp_path):
    library(tmp_path / "two.so", code=PLUGIN, stamp=False)
    assert with_plugins(tmp_path, CALLS).stdout == "[2, 1, 3, 3, 3, 16256, 16] 40 True\n41\n"
    stamp = cpugate.scan(tmp_path, target="x86-64").files[0].library.stamp
    assert (stamp.optional_operators, stamp.operators[0].overrides) == (("two::g",), True)


def test_the_header_writes_those_records(tmp_path):
    notes = 'CPUGATE_DOC(registry, "a::b", "Hm"); CPUGATE_OPTIONAL(registry, "a::b");'
    source = plugin_source({"a::b()": ""}, first=notes + 'CPUGATE_OVERRIDE(registry, "a::b");')
    path = library(tmp_path / "a.so", code=source)
    assert set(cpugate.platform_strings(path)) >= {
        "CPUGATE_ABI=2",
        f"CPUGATE_OP=a::b()@2:@{path}.c:4",
        "CPUGATE_DOC=a::b@Hm",
        "CPUGATE_OPTIONAL=a::b",
        "CPUGATE_OVERRIDE=a::b",
    }


def test_the_header_still_writes_abi_1_on_request_and_then_allows_no_later_form(tmp_path):
    old = "-DCPUGATE_ABI_VERSION=1"
    path = library(tmp_path / "a.so", "x86-64", old, code=plugin_source({"a::b()": ""}))
    records = {"CPUGATE_ABI=1", f"CPUGATE_OP=a::b()@@{path}.c:4"}
    assert set(cpugate.platform_strings(path)) >= records
    library(path, "x86-64", old, code=plugin_source({"a::b(str s)": ""}))
    assert "a form that plugin ABI 1 lacks" in failure(tmp_path, "cpugate.ops.a.b")


@pytest.mark.parametrize("body", ["r->i32 = a[0].array.rank", "call->results[0].i32 = 1"])
def test_a_kernel_of_abi_1_cannot_name_what_its_loader_leaves_unset(tmp_path, body):
    source = plugin_source({"a::b(f32[n] x) -> i32": body})
    library(tmp_path / "a.so", code=source)
    with pytest.raises(AssertionError, match=r"has no member|no member named"):
        library(tmp_path / "a.so", "x86-64", "-DCPUGATE_ABI_VERSION=1", code=source)


def test_a_pickled_schema_of_the_later_forms():
    text = 'a::b(strided c64[..., n]? x, i8 k, str s = "") -> (bf16[*, k / 2], handle<H>)'
    stored = f"ccpugate.types\nparse_schema\n(V{text}\ntR.".encode()
    assert str(pickle.loads(stored)) == text
