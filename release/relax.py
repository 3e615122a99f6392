"""Lets the linker turn calls through the global offset table into direct ones.

rustc makes half of all calls that way, and marks them as not to be changed unless it is given the
unstable `-Z relax-elf-relocations`. This sets the marks that C compilers set, as in section B.2 of
the x86-64 psABI.
"""

import struct
from pathlib import Path

SECTION = struct.Struct("<4xIQ8xQQ4xI16x")
RELOCATION = struct.Struct("<QI12x")
SHT_RELA, SHF_EXECINSTR = 4, 4
GOTPCREL, GOTPCRELX, REX_GOTPCRELX = 9, 41, 42
CALL_AND_JUMP = (b"\xff\x15", b"\xff\x25")
LOADS = (b"\x48\x8b", b"\x4c\x8b")


def relax(compiled: Path) -> None:
    elf = bytearray(compiled.read_bytes())
    table, count = struct.unpack_from("<40xQ12xH", elf)
    # A large count is the size of the first section.
    count = count or SECTION.unpack_from(elf, table)[3]
    sections = list(SECTION.iter_unpack(elf[table : table + count * SECTION.size]))
    for kind, _, start, size, target in sections:
        if kind != SHT_RELA or not sections[target][1] & SHF_EXECINSTR:
            continue
        for entry in range(start, start + size, RELOCATION.size):
            offset, mark = RELOCATION.unpack_from(elf, entry)
            operand = sections[target][2] + offset
            if mark == GOTPCREL and elf[operand - 2 : operand] in CALL_AND_JUMP:
                elf[entry + 8] = GOTPCRELX
            elif mark == GOTPCREL and elf[operand - 3 : operand - 1] in LOADS:
                elf[entry + 8] = REX_GOTPCRELX
    compiled.write_bytes(elf)
