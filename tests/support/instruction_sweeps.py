"""The tables from instruction to feature, held to assemblers and to QEMU.

Each function that compares gives the instructions on which a judge disagrees, as lines of text.
"""

import random
import re
import signal
import struct
import subprocess
from collections import defaultdict
from functools import cache
from itertools import count, product

import iced_x86 as iced

from cpugate.cpu.aarch64_instructions import encoding_of, encodings
from cpugate.cpu.features import UNPLACED, feature_table
from cpugate.cpu.x86_instructions import features_of, without_apx
from cpugate.running.emulator import emulator_for
from cpugate.targets.resolve import resolve_name
from support.audits import build, instructions
from support.tools import compile_to, run, tool

SLOT_BYTES = 16
# Runs each slot of its input with all registers zero, and prints the signal that ends it. No
# handler returns, since an instruction may have changed any state.
RUNNER = r"""
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#define RESERVED (1L << 29) /* around the code, so that a branch leads nowhere */
static unsigned char slots[1 << 20][16], signals[1 << 20], stack[1 << 20], *page;
static long count, done = -1;

static void next(int number, siginfo_t *info, void *context) {
    if (done >= 0) signals[done] = number == SIGILL && info->si_addr != page ? SIGTRAP : number;
    if (++done == count) {
        syscall(SYS_write, 1, signals, count);
        syscall(SYS_exit_group, 0);
    }
    for (int i = 0; i < 16; i++) ((volatile unsigned char *)page)[i] = slots[done][i];
#ifdef __aarch64__
    __asm__ volatile("mov x30, %0\n.irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,"
                     "21,22,23,24,25,26,27,28,29\nmov x\\n, 0\n.endr\nmov sp, x0\n"
                     "blr x30\nbrk 0" : : "r"(page) : "memory");
#else
    __asm__ volatile("mov %0, %%r15\n.irp r,eax,ecx,edx,ebx,esp,ebp,esi,edi\nxor %%\\r, %%\\r\n"
                     ".endr\njmp *%%r15" : : "r"(page) : "memory");
#endif
}

int main(void) {
    long size = 0, more;
    while ((more = read(0, (char *)slots + size, sizeof slots - size)) > 0) size += more;
    count = size / 16;
    page = mmap(0, RESERVED, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    page += RESERVED / 2;
    mprotect(page, 4096, PROT_READ | PROT_WRITE | PROT_EXEC);
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, 0);
    struct sigaction action = {.sa_sigaction = next};
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    int faults[] = {SIGILL, SIGTRAP, SIGSEGV, SIGBUS, SIGFPE};
    for (int i = 0; i < 5; i++) sigaction(faults[i], &action, 0);
    next(0, 0, 0);
}
"""
# Each -march allows these features, besides those of the one before. From the assemblers' manuals.
ARM_LADDERS = (
    (
        ("armv8-a", ""),
        ("armv8-a+crc", "crc32"),
        ("armv8-a+crc+aes", "aes pmull"),
        ("armv8.1-a+aes", "atomics asimdrdm"),
        ("armv8.2-a+aes+sha3+fp16", "sha1 sha2 sha3 sha512 fphp asimdhp"),
        ("armv8.3-a+aes+sha3+fp16", "jscvt fcma lrcpc paca"),
        ("armv8.4-a+aes+sha3+fp16", "asimddp asimdfhm ilrcpc flagm"),
        ("armv8.5-a+aes+sha3+fp16+sm4", "frint sm3 sm4"),
        ("armv8.6-a+aes+sha3+fp16+sm4+memtag", "bf16 i8mm mte"),
        ("armv8.8-a+aes+sha3+fp16+sm4+memtag", "mops hbc"),
    ),
    (
        ("armv8.5-a+sve", "crc32 atomics asimdrdm fphp asimdhp jscvt fcma lrcpc paca asimddp "
         "asimdfhm ilrcpc flagm frint sve"),
        ("armv8.6-a+sve", "bf16 i8mm svebf16 svei8mm"),
        ("armv8.6-a+sve+f32mm", "svef32mm"),
        ("armv8.6-a+sve+f32mm+f64mm", "svef64mm"),
        ("armv8.6-a+sve2+f32mm+f64mm", "sve2"),
        ("armv8.6-a+sve2+f32mm+f64mm+sve2-bitperm", "svebitperm"),
        ("armv8.6-a+sve2+f32mm+f64mm+sve2-bitperm+sve2-aes", "aes pmull sveaes"),
    ),
)  # fmt: skip
ARM_TARGETS = ("cortex-a53", "neoverse-n1", "a64fx", "m1", "graviton4")
X86_TARGETS = (
    *("x86-64", "kvm64", "core2", "k10", "nehalem", "sandybridge"),
    *("haswell", "haswell,-xsave", "goldmont", "zen2"),
)
# It wants a feature for what an older CPU takes for another instruction, or for a NOP. And it
# has features of its own for x87 instructions.
GAS_IS_STRICTER = re.compile(r"tzcnt|prefetch|cldemote|endbr|rdssp|fisttp|fndisi")
# QEMU 7.2 runs these without their feature. It reads most as another instruction, as a real CPU
# does only with LZCNT.
QEMU_IS_LAXER = re.compile(r"lzcnt|tpause|umonitor|umwait|fisttp|rdseed|vbroadcasts[sd] .*,xmm")
# It does not report the first two, though it runs them. The third needs vectors of 256 bits.
QEMU_CANNOT_JUDGE = {"dit", "ssbs", "svef64mm"}
# It runs SVE2's multiplications by an element with SVE alone.
QEMU_ARM_IS_LAXER = re.compile(r"(mul|[su]mull[bt]|sqr?dmulh) z.*\]|sqdmull[bt] z.*\]")
_WANTS_A_FEATURE = re.compile("does not support|instruction requires|not supported on")
_CLC = b"\xf8"
_XOP = 0x8F  # which it reads as POP
_ARM_SYSTEM = 0xD5


def illegal(command, slots, folder, cc):
    """For each slot, whether its instruction raises SIGILL under that QEMU command."""
    program = folder / f"runner-{cc}"
    if not program.exists():
        flags = ("-static", "-fno-stack-protector", "-fno-pie", "-no-pie")
        compile_to(program, RUNNER, *flags, cc=cc, shared=False, stamp=False)
    done = subprocess.run(
        [*command, program], input=b"".join(slots), capture_output=True, cwd=folder, timeout=600
    )
    assert len(done.stdout) == len(slots), done.stderr
    return [number == signal.SIGILL for number in done.stdout]


def arm_words(of_each_row, at_random):
    """Some words of every row of the table, and others that owe nothing to it."""
    generator = random.Random(1)
    words = {generator.getrandbits(32) for _ in range(at_random)}
    # System instructions are too few to be met by chance.
    system = (0xD500001F | generator.getrandbits(17) << 5 for _ in range(at_random // 4))
    words.update(system)
    for row in encodings():
        words.update(row.value | generator.getrandbits(32) & ~row.mask for _ in range(of_each_row))
    return sorted(words)


def arm_needs(word):
    encoding = encoding_of(word)
    return set(encoding.needs) if encoding else {UNPLACED}


def llvm_texts(words, llvm_mc):
    """The text of each word that LLVM takes for an instruction, and would encode that way."""
    source = "\n".join(" ".join(map(hex, word.to_bytes(4, "little"))) for word in words)
    options = ("-triple=aarch64", "-mattr=+all", "--disassemble", "--show-encoding")
    done = run(llvm_mc, *options, input=source, check=False)
    texts = {}
    for text, encoding in re.findall(r"\t(.*?) *// encoding: \[([x0-9a-f,]+)\]", done.stdout):
        word = int.from_bytes(bytes(int(byte, 16) for byte in encoding.split(",")), "little")
        texts[word] = text.replace("\t", " ")
    unpredictable = re.findall(r"^<stdin>:(\d+):\d+: warning: potential", done.stderr, re.MULTILINE)
    for number in unpredictable:
        texts.pop(words[int(number) - 1], None)
    return {word: texts[word] for word in words if word in texts}


def complaints(command, texts):
    """What an assembler says of each text that it refuses, by its index."""
    done = run(*command, "-o", "/dev/null", input="\n".join(texts) + "\n", check=False)
    found = re.findall(r"^[^:\n]+:(\d+):(?:\d+:)? [eE]rror: (.*)", done.stderr, re.MULTILINE)
    return {int(number) - 1: complaint for number, complaint in found}


def arm_against_assembler(texts, assembler):
    """`assembler` gives the command for a -march. System instructions are left to QEMU."""
    words = [word for word in texts if word >> 24 != _ARM_SYSTEM]
    lines = [texts[word] for word in words]
    all_needs = list(map(arm_needs, words))
    different = []
    for ladder in ARM_LADDERS:
        features = set()
        for march, added in ladder:
            features.update(added.split())
            refused = complaints(assembler(march), lines)
            for index, needs in enumerate(all_needs):
                word = words[index]
                # It may also refuse a text that is newer than itself, or that it spells otherwise.
                wants_more = _WANTS_A_FEATURE.search(refused.get(index, ""))
                if wants_more if needs <= features else index not in refused:
                    different.append(f"{march}: {word:08x} {texts[word]}: {sorted(needs)}")
    return different


def llvm_assembler(march):
    clang = tool("clang-19"), "--target=aarch64", "-ferror-limit=0", "-fno-caret-diagnostics"
    return *clang, f"-march={march}", "-c", "-x", "assembler", "-"


def gnu_assembler(march):
    return tool("aarch64-linux-gnu-as"), f"-march={march}"


def arm_against_qemu(texts, folder, names=ARM_TARGETS):
    texts = {
        word: text
        for word, text in texts.items()
        if QEMU_CANNOT_JUDGE.isdisjoint(arm_needs(word)) and not QEMU_ARM_IS_LAXER.match(text)
    }
    breakpoints = struct.pack("<3I", *[0xD4200000] * 3)
    slots = [word.to_bytes(4, "little") + breakpoints for word in texts]
    cc = "aarch64-linux-gnu-gcc"
    # What even the best CPU refuses is privileged, needs SME's streaming mode, or is a trap.
    never_run = illegal([tool("qemu-aarch64"), "-cpu", "max"], slots, folder, cc)
    different = []
    for name in names:
        target = resolve_name(name)
        emulator = emulator_for(target)
        features = target.features.union(emulator.surplus).difference(emulator.lacking)
        died = illegal(emulator.command, slots, folder, cc)
        for word, is_illegal, is_never_run in zip(texts, died, never_run, strict=True):
            needs = arm_needs(word)
            if not is_never_run and is_illegal == (needs <= features):
                outcome = "dies" if is_illegal else "runs"
                different.append(f"{name} {outcome}: {word:08x} {texts[word]}: {sorted(needs)}")
    return different


def x86_candidates():
    """Every opcode of every map, under each prefix, with each operation that ModRM can pick."""
    operands = [bytes([reg << 3 | 4, 0x3A]) for reg in range(8)]  # a base and an index
    operands += [bytes([0xC1 | reg << 3]) for reg in range(8)]
    starts = []
    for prefix, rex in product((b"", b"\x66", b"\xf2", b"\xf3"), (b"", b"\x48")):
        for escape in (b"", b"\x0f", b"\x0f\x38", b"\x0f\x3a"):
            starts.append(prefix + rex + escape)
        for opcode, modrm in product(b"\x01\x1e\xa6\xa7\xae", range(0xC0, 0x100)):
            yield prefix + rex + bytes([0x0F, opcode, modrm])
    for implied, wide in product(range(4), (0, 0x80)):
        for opcode_map, length in product((1, 2, 3, 5, 8, 9, 10), (0, 4)):
            escape = 0x8F if opcode_map >= 8 else 0xC4
            starts.append(bytes([escape, 0xE0 | opcode_map, wide | 0x78 | length | implied]))
        for opcode_map, last in product(range(1, 7), (0x08, 0x09, 0x29, 0x48, 0x49)):
            starts.append(bytes([0x62, 0xF0 | opcode_map, wide | 0x7C | implied, last]))
    for start, opcode, operand in product(starts, range(256), operands):
        yield start + bytes([opcode]) + operand
    for suffix in range(256):  # 3DNow!
        yield b"\x0f\x0f\xc1" + bytes([suffix])


@cache
def x86_forms():
    """The bytes and the instruction of each form that iced-x86 knows, and a process may run."""
    forms = {}
    for start in x86_candidates():
        code = start + b"\x01" * 10
        instruction = iced.Decoder(64, code).decode()
        if instruction.code and instruction.code not in forms:
            forms[instruction.code] = code[: instruction.len], instruction
    return [form for form in forms.values() if _is_for_programs(form[1].op_code())]


def _is_for_programs(form):
    return form.cpl3 and not (form.is_input_output or form.is_reserved_nop)


def x86_against_assembler(forms):
    """What the table says that a form needs must be enough for the GNU assembler."""
    formatter = iced.Formatter(iced.FormatterSyntax.GAS)
    table = feature_table("x86")
    pseudo_prefixes = {iced.EncodingKind.VEX: "{vex} ", iced.EncodingKind.EVEX: "{evex} "}
    by_needs = defaultdict(list)
    for _, instruction in forms:
        text = pseudo_prefixes.get(instruction.encoding, "") + formatter.format(instruction)
        if not GAS_IS_STRICTER.match(text):
            by_needs[features_of(instruction)].append(text)
    different = []
    for needs, texts in by_needs.items():
        if not needs.issubset(table.rows):
            continue
        known = _gas_extensions()
        names = table.with_prerequisites(needs)
        extensions = [known[name] for name in names if name in known]
        if len(extensions) < len(names - {"lahf_lm", "cx16"}):
            continue  # it is newer than this assembler
        command = tool("as"), "-march=" + "+".join(["generic64", *extensions])
        for index, complaint in complaints(command, texts).items():
            if _WANTS_A_FEATURE.search(complaint):
                different.append(f"{texts[index]}: {sorted(needs)}")
    return different


@cache
def _gas_extensions():
    """By our name of each."""
    listing = run(tool("as"), "--help").stdout.partition("EXTENSION is combination of")[2]
    words = re.findall(r"[\w.]+", listing.partition("-mtune")[0])
    return {feature_table("x86").find(word): word for word in words}


def x86_against_qemu(forms, folder, names=X86_TARGETS):
    goes_on = (iced.FlowControl.NEXT, iced.FlowControl.XBEGIN_XABORT_XEND)
    forms = [form for form in forms if form[1].flow_control in goes_on]
    forms = [form for form in forms if form[0][0] != _XOP and not QEMU_IS_LAXER.match(str(form[1]))]
    slots = [code.ljust(SLOT_BYTES, b"\xcc") for code, _ in forms]
    different = []
    for name in names:
        target = resolve_name(name)
        emulator = emulator_for(target)
        features = target.features.difference(emulator.lacking)
        died = illegal(emulator.command, slots, folder, "gcc")
        for (_, instruction), is_illegal in zip(forms, died, strict=True):
            needs = features_of(instruction)
            if needs.issubset(feature_table("x86").rows) and is_illegal == (needs <= features):
                outcome = "dies" if is_illegal else "runs"
                different.append(f"{name} {outcome}: {instruction}: {sorted(needs)}")
    return different


def x86_newer_forms(llvm_mc):
    """The bytes and the text of instructions that LLVM knows, and iced-x86 does not."""
    starts = [bytes([0xD5, payload]) for payload in (0x10, 0x18, 0x90, 0xC8)]  # REX2
    for implied, wide, opcode_map in product(range(4), (0, 0x80), range(1, 8)):
        starts.append(bytes([0xC4, 0xE0 | opcode_map, wide | 0x78 | implied]))
        for high_base, last in ((0, 0x08), (0, 0x48), (0x08, 0x08)):
            starts.append(bytes([0x62, 0xF0 | high_base | opcode_map, wide | 0x7C | implied, last]))
    starts += [b"\x0f\x38", b"\x66\x0f\x38", b"\xf2\x0f\x38", b"\xf3\x0f\x38"]
    candidates = []
    for start, opcode, operand in product(starts, range(256), (b"\x04\x3a", b"\xd1")):
        code = start + bytes([opcode]) + operand + _CLC * 8  # for any immediate
        is_new = iced.Decoder(64, code, iced.DecoderOptions.NO_INVALID_CHECK).decode().is_invalid
        older = iced.Decoder(64, without_apx(code)).decode()
        is_for_programs = older.is_invalid or _is_for_programs(older.op_code())
        is_escape = start[0] == 0xD5 and opcode == 0x0F  # which LLVM accepts, and no CPU
        if is_new and is_for_programs and not is_escape:
            candidates.append(code)
    # Brackets keep an error from spreading to the next candidate.
    separator = "[0x66 0x0f 0x3a 0x63 0xff 0x55]"
    source = "".join(f"[{' '.join(map(hex, code))}]\n{separator}\n" for code in candidates)
    done = run(llvm_mc, "-triple=x86_64", "--disassemble", input=source, check=False)
    listings = re.split(r"\tpcmpistri\t\$85.*", done.stdout.replace("\t.text\n", ""))
    forms = []
    for code, listing in zip(candidates, listings[:-1], strict=True):
        first, *rest = listing.strip().split("\n")
        if first and rest and set(rest) == {"\tclc"}:
            forms.append((code[: -len(rest)], " ".join(first.split())))
    return forms


def x86_newer_against_audit(forms, folder):
    """The audit must find a feature in each, or say that it can't; and then go on after it."""
    slots = "".join(f".byte {','.join(map(str, code))}; .balign 32, 0x90;" for code, _ in forms)
    library = build(folder, f'__asm__(".text; .balign 32; {slots}");', "-nostdlib")
    found = dict(instructions(library))
    different = []
    for start, (code, text) in zip(count(min(found), 32), forms):
        features = found.get(start, frozenset())
        inside = found.keys() & range(start + 1, start + len(code))
        is_placed = features and UNPLACED not in features
        if not features or (is_placed and (inside or start + len(code) not in found)):
            different.append(f"{code.hex(' ')} {text}: {sorted(features)}")
    return different
