"""The sections of an engine file, read and written as docs/engine-file.md describes them."""

import struct

from xxhash import xxh3_64_intdigest as checksum

MAGIC = b"\x89KILN\r\n\x1a"


def read_sections(path):
    data = path.read_bytes()
    (count,) = struct.unpack_from("<I", data, 12)
    table = struct.iter_unpack("<3Q", data[40 : 40 + 24 * count])
    return [data[offset : offset + size] for offset, size, _ in table]


def write_sections(path, sections, version=1):
    """With right checksums, as a forged file would have them."""
    start = 40 + 24 * len(sections)
    table, body = b"", bytearray()
    for section in sections:
        body += bytes(-(start + len(body)) % 64)
        table += struct.pack("<3Q", start + len(body), len(section), checksum(section))
        body += section
    header = MAGIC + struct.pack(
        "<2I2Q", version, len(sections), start + len(body), checksum(table)
    )
    path.write_bytes(header + struct.pack("<Q", checksum(header)) + table + body)
