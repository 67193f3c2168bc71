"""Reads struct layouts from the reflection data of a 64-bit Linux Go program.

It says what neither protobuf descriptors nor OpenAPI do: which fields are pointers, inlined or omitted when empty.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

KINDS = {
    1: "bool", 2: "int64", 5: "int32", 6: "int64", 8: "byte", 10: "uint32", 11: "uint64", 14: "double",
    21: "map", 22: "pointer", 23: "slice", 24: "string", 25: "struct",
}  # fmt: skip
HEADER = 48  # The part that all type records share.
OWN_PART = {"struct": 32, "pointer": 8, "slice": 8}
NAMED = 4


class Program:
    def __init__(self, path: Path) -> None:
        data = path.read_bytes()
        table, count, names_index = struct.unpack_from("<Q12xHH", data, 40)
        headers = [struct.unpack_from("<I12xQQQ", data, table + 64 * index) for index in range(count)]
        names = data[headers[names_index][2] :]
        self.sections = {
            names[name : names.index(0, name)].decode(): (address, data[offset : offset + size])
            for name, address, offset, size in headers
        }
        self.base, types = self.sections[".data.rel.ro"]
        self.memory = bytearray(types)
        for address, _, value in struct.iter_unpack("<QQQ", self.sections[".rela"][1]):
            if 0 <= address - self.base < len(self.memory):
                struct.pack_into("<Q", self.memory, address - self.base, value)

    def read(self, layout: str, address: int) -> tuple[int, ...]:
        return struct.unpack_from(layout, self.memory, address - self.base)

    def name_and_tag(self, address: int) -> tuple[str, str]:
        position = address - self.base + 1
        texts = ["", ""]
        for index in range(2 if self.memory[position - 1] & 2 else 1):
            length = self.memory[position] & 0x7F
            if self.memory[position] & 0x80:
                position += 1
                length |= self.memory[position] << 7
            texts[index] = self.memory[position + 1 : position + 1 + length].decode()
            position += 1 + length
        return texts[0], texts[1]

    def structs(self) -> Iterator["GoType"]:
        """Every named struct that the program points to."""
        for (offset,) in struct.iter_unpack("<i", self.sections[".data.rel.ro.typelink"][1]):
            pointer = GoType(self, self.base + offset)
            if pointer.kind == "pointer" and pointer.element.kind == "struct" and pointer.element.name:
                yield pointer.element


@dataclass(frozen=True)
class GoType:
    program: Program
    address: int

    @property
    def kind(self) -> str:
        return KINDS.get(self.program.read("<B", self.address + 23)[0] & 31, "other")

    @property
    def name(self) -> str:
        flags, offset = self.program.read("<B19xi", self.address + 20)
        return (
            self.program.name_and_tag(self.program.base + offset)[0].lstrip("*").rpartition(".")[2]
            if flags & NAMED
            else ""
        )

    @property
    def package(self) -> str:
        (offset,) = self.program.read("<i", self.address + HEADER + OWN_PART[self.kind])
        return self.program.name_and_tag(self.program.base + offset)[0]

    @property
    def key(self) -> "GoType":
        return GoType(self.program, self.program.read("<Q", self.address + HEADER)[0])

    @property
    def element(self) -> "GoType":
        return GoType(self.program, self.program.read("<Q", self.address + HEADER + 8 * (self.kind == "map"))[0])

    @property
    def fields(self) -> Iterator[tuple[str, "GoType", dict[str, str]]]:
        start, count = self.program.read("<QQ", self.address + HEADER + 8)
        for index in range(count):
            name_address, type_address = self.program.read("<QQ", start + 24 * index)
            name, tags = self.program.name_and_tag(name_address)
            yield name, GoType(self.program, type_address), dict(re.findall(r'(\w+):"([^"]*)"', tags))
