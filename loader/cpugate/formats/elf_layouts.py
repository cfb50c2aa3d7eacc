"""ELF's structures and constants, under the names that the System V gABI gives them.

Symbol versions are from the LSB's "Symbol Versioning". pyelftools has these structures too, but
importing them takes three times as long as starting Python.
"""

from __future__ import annotations

from struct import Struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Each field is NAME:FORMAT, with `struct`'s formats. W is a word of the file's own size.
_FIELDS = {
    "Ehdr": "EI_MAG:7s EI_OSABI:B EI_PAD:8s e_type:H e_machine:H e_version:I e_entry:W e_phoff:W "
    "e_shoff:W e_flags:I e_ehsize:H e_phentsize:H e_phnum:H e_shentsize:H e_shnum:H e_shstrndx:H",
    "Phdr32": "p_type:I p_offset:W p_vaddr:W p_paddr:W p_filesz:W p_memsz:W p_flags:I p_align:W",
    "Phdr64": "p_type:I p_flags:I p_offset:W p_vaddr:W p_paddr:W p_filesz:W p_memsz:W p_align:W",
    "Shdr": "sh_name:I sh_type:I sh_flags:W sh_addr:W sh_offset:W sh_size:W sh_link:I sh_info:I "
    "sh_addralign:W sh_entsize:W",
    "Dyn": "d_tag:W d_val:W",
    "Nhdr": "n_namesz:I n_descsz:I n_type:I",
    "Verneed": "vn_version:H vn_cnt:H vn_file:I vn_aux:I vn_next:I",
    "Verdef": "vd_version:H vd_flags:H vd_ndx:H vd_cnt:H vd_hash:I vd_aux:I vd_next:I",
    "Verdaux": "vda_name:I vda_next:I",
    "Vernaux": "vna_hash:I vna_flags:H vna_other:H vna_name:I vna_next:I",
}

# The values of these fields are read as names. One that is not listed stays a number.
# fmt: off
_NAMES = {
    "EI_OSABI": {9: "ELFOSABI_FREEBSD", 12: "ELFOSABI_OPENBSD"},
    "e_type": {0: "ET_NONE", 1: "ET_REL", 2: "ET_EXEC", 3: "ET_DYN", 4: "ET_CORE"},
    "e_machine": {
        2: "EM_SPARC", 3: "EM_386", 4: "EM_68K", 8: "EM_MIPS", 15: "EM_PARISC", 20: "EM_PPC",
        21: "EM_PPC64", 22: "EM_S390", 40: "EM_ARM", 41: "EM_ALPHA", 42: "EM_SH", 43: "EM_SPARCV9",
        50: "EM_IA_64", 62: "EM_X86_64", 83: "EM_AVR", 94: "EM_XTENSA", 183: "EM_AARCH64",
        190: "EM_CUDA", 224: "EM_AMDGPU", 243: "EM_RISCV", 247: "EM_BPF", 258: "EM_LOONGARCH",
    },
    "p_type": {
        1: "PT_LOAD", 2: "PT_DYNAMIC", 3: "PT_INTERP", 4: "PT_NOTE", 7: "PT_TLS",
        0x6474E550: "PT_GNU_EH_FRAME", 0x6474E551: "PT_GNU_STACK", 0x6474E552: "PT_GNU_RELRO",
    },
    "sh_type": {
        1: "SHT_PROGBITS", 2: "SHT_SYMTAB", 4: "SHT_RELA", 7: "SHT_NOTE", 8: "SHT_NOBITS",
        11: "SHT_DYNSYM", 14: "SHT_INIT_ARRAY", 15: "SHT_FINI_ARRAY", 16: "SHT_PREINIT_ARRAY",
        0x70000003: "SHT_ARM_ATTRIBUTES",
    },
    "d_tag": {
        0: "DT_NULL", 1: "DT_NEEDED", 2: "DT_PLTRELSZ", 3: "DT_PLTGOT", 4: "DT_HASH",
        5: "DT_STRTAB", 6: "DT_SYMTAB", 7: "DT_RELA", 8: "DT_RELASZ", 10: "DT_STRSZ", 12: "DT_INIT",
        13: "DT_FINI", 14: "DT_SONAME", 15: "DT_RPATH", 23: "DT_JMPREL", 25: "DT_INIT_ARRAY",
        26: "DT_FINI_ARRAY", 27: "DT_INIT_ARRAYSZ", 28: "DT_FINI_ARRAYSZ", 29: "DT_RUNPATH",
        32: "DT_PREINIT_ARRAY", 33: "DT_PREINIT_ARRAYSZ", 35: "DT_RELRSZ", 36: "DT_RELR",
        0x6FFFFEF5: "DT_GNU_HASH", 0x6FFFFFF0: "DT_VERSYM", 0x6FFFFFFB: "DT_FLAGS_1",
        0x6FFFFFFC: "DT_VERDEF", 0x6FFFFFFD: "DT_VERDEFNUM", 0x6FFFFFFE: "DT_VERNEED",
        0x6FFFFFFF: "DT_VERNEEDNUM", 0x7FFFFFFD: "DT_AUXILIARY", 0x7FFFFFFF: "DT_FILTER",
    },
    "n_type": {5: "NT_GNU_PROPERTY_TYPE_0"},
}
# fmt: on


class _Record:
    pass


class Layout:
    """One structure, for one word size and byte order."""

    def __init__(self, name: str, bits: int, byte_order: str) -> None:
        text = _FIELDS.get(name) or _FIELDS[f"{name}{bits}"]
        self._fields, formats = zip(*(field.split(":") for field in text.split()), strict=True)
        self._named = [field for field in self._fields if field in _NAMES]
        order = "<" if byte_order == "little" else ">"
        self._struct = Struct(order + "".join(formats).replace("W", "Q" if bits == 64 else "I"))
        self.size = self._struct.size

    def parse(self, data: bytes, offset: int = 0) -> Any:
        """An object with an attribute for each field."""
        record = _Record()
        values = vars(record)
        values.update(zip(self._fields, self._struct.unpack_from(data, offset), strict=True))
        for field in self._named:
            values[field] = _NAMES[field].get(values[field], values[field])
        return record
