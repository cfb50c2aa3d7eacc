"""Fuzz one of our parsers with atheris, for ten minutes unless libFuzzer's options say otherwise.

    pip install atheris
    python -m scripts.evaluations.fuzz records|schemas|types|cache [-max_total_time=SECONDS ...]

The corpus, and any input that fails, are kept in .work/fuzz.
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["cpugate"]):
    from cpugate import SchemaError, platform_strings, types
    from cpugate.cache import facts, store
    from cpugate.dependencies.closure import Binary, Closure
    from cpugate.dispatch.binding import make_binder, make_result_binder
    from cpugate.formats.library import ELF, LIBRARY, Library
    from cpugate.gate.clashes import find_clashes
    from cpugate.gate.judge import judge
    from cpugate.stamp import macros
    from cpugate.stamp.reading import read_stamp
    from cpugate.stamp.search import MAGIC
    from cpugate.targets.named import named_target

TARGETS = [named_target(name) for name in ("haswell", "graviton3", "armv7", "power9le")]
TYPES = [
    "struct{u8 a, f32[2, 3] b, *(i64[2]) c, ^qi5 d}",
    "qa(qfx(d=qi4 c=f32 s=0.5)x8 p=u32)",
    "bs(qu3 a, shared{qfl(d=qi5 e=qu7 c=f32) b, qfl(d=qu4 e=qu7 c=f32) c} p=u64)",
]
SCHEMAS = [
    f"a::b(mut {kind}[n*2, 3] x, i64 n, f32 y = -1.5e3, u1 z = true) -> {kind}[n]" for kind in TYPES
]
SCHEMAS += [
    "a::b(strided bf16[..., n] x, i8 k, str s = 'a@b') -> (f32[..., (n - k) / 2 + 1], i64[*], str)",
    "a::b(handle<Index> h, i32[n + 1] y, c64[n] x, mut f32[n]? w = None, c128 z = 1-2j)",
]
RECORDS = [
    "TF_PLAT_STR_VERSION=1.0",
    *("__x86_64__=1", "__AVX2__=1", "__ARM_ARCH=7", "__ARM_FP=0xE", "__ARM_FEATURE_SVE_BITS=256"),
    *("_MSC_VER=1930", "_M_IX86_FP=2", "__BYTE_ORDER__=1234", "CPUGATE_STAMP_VERSION=1.1"),
    *(
        f"{macros.GUARDED_RECORD}=1",
        "CPUGATE_ABI=1",
        "CPUGATE_OP=a::b(f32[n] x)@(f32[_]) -> void@a.c:1",
        "CPUGATE_OP=a::c(str s = '@')@2:(str) -> void@a.c:2",
        "CPUGATE_OP=a::c(f32[..., n] x)@2:@a.c:3",
        *("CPUGATE_DOC=a::c@Text", "CPUGATE_OPTIONAL=a::d", "CPUGATE_OVERRIDE=a::c"),
    ),
]
CACHED = {"a.so": ((1, 2, 3, 4, 5), ("a::b",), facts.encode_facts((Library(ELF, LIBRARY),)))}
scratch = tempfile.NamedTemporaryFile(buffering=0)  # noqa: SIM115


def fuzz_records(data: bytes) -> None:
    """From a file's bytes to a verdict, and through the cache's format."""
    scratch.truncate(0)
    scratch.seek(0)
    scratch.write(data)
    records = platform_strings(scratch.name)
    naive = (part.partition(b"\0")[0] for part in data.split(MAGIC)[1:])
    assert records == [text.decode("utf-8", "backslashreplace") for text in naive if text]
    for target in TARGETS:
        library = Library(
            ELF, LIBRARY, target.architecture, stamp=read_stamp(records, target.architecture)
        )
        judge(Closure(Binary("a.so", library)), target)
        find_clashes({"a.so": [Binary("a.so", library)]})
        assert facts.decode_facts(facts.encode_facts((library,))) == (library,)


def fuzz_schemas(data: bytes) -> None:
    try:
        schema = types.parse_schema(data.decode("utf-8", "replace"))
    except SchemaError:
        return
    assert types.parse_schema(str(schema)) == schema and schema.signature
    assert str(types.parse_schema(str(schema))) == str(schema)
    make_binder(schema)
    make_result_binder(schema)


def fuzz_types(data: bytes) -> None:
    try:
        kind = types.parse(data.decode("utf-8", "replace"))
    except SchemaError:
        return
    assert types.parse(str(kind)) == kind
    assert kind.size % kind.alignment == 0 and kind.leaf_count and kind.compute_type


def fuzz_cache(data: bytes) -> None:
    """`data` is damage to a sound file: its length, and the bits that flip. Given the whole file,
    atheris would forge the checksum, and `marshal` is not safe against that."""
    sound = store.encode_entries(CACHED).ljust(len(data), b"\0")
    damaged = bytes(byte ^ flips for byte, flips in zip(sound, data, strict=False))
    assert store.decode_entries(damaged) in ({}, CACHED)


SUBJECTS = {
    "records": (fuzz_records, [b"".join(MAGIC + text.encode() for text in RECORDS)]),
    "schemas": (fuzz_schemas, [text.encode() for text in SCHEMAS]),
    "types": (fuzz_types, [text.encode() for text in TYPES]),
    "cache": (fuzz_cache, [bytes(len(store.encode_entries(CACHED)))]),
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in SUBJECTS:
        sys.exit(__doc__)
    function, seeds = SUBJECTS[sys.argv[1]]
    corpus = Path(__file__).resolve().parents[2] / ".work/fuzz" / sys.argv[1]
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    options = ["-max_total_time=600", "-timeout=30", f"-artifact_prefix={corpus}-"]
    atheris.Setup([sys.argv[0], str(corpus), *options, *sys.argv[2:]], function)
    atheris.Fuzz()
