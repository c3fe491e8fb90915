"""What a mesh file announces, checked before VTK sets memory aside for it or reads past its end."""

import base64
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from spssm.errors import InputError

MAX_MESH_BYTES = 2**30
"""As stored, and as unpacked."""
MAX_TRIANGLES = 5_000_000
MAX_VERTICES = 3 * MAX_TRIANGLES

_VERTICES_AND_FACES = {
    ".ply": (rb"\nelement vertex +(\d{1,20})", rb"\nelement face +(\d{1,20})"),
    ".vtk": (rb"\nPOINTS +(\d{1,20})", rb"\n(?:POLYGONS|TRIANGLE_STRIPS|LINES|VERTICES) +(\d{1,20})"),
    ".vtp": (rb'NumberOfPoints="(\d{1,20})', rb'NumberOf(?:Polys|Strips|Lines|Verts)="(\d{1,20})'),
}
_PLY_SIZES = {
    **dict.fromkeys((b"char", b"uchar", b"int8", b"uint8"), 1),
    **dict.fromkeys((b"short", b"ushort", b"int16", b"uint16"), 2),
    **dict.fromkeys((b"int", b"uint", b"int32", b"uint32", b"float", b"float32"), 4),
    **dict.fromkeys((b"double", b"float64"), 8),
}


def check_counts(path: Path, vertices: int, triangles: int) -> None:
    for count, limit, what in ((triangles, MAX_TRIANGLES, "triangles"), (vertices, MAX_VERTICES, "vertices")):
        if count > limit:
            raise InputError(f"{path} has more than {limit:,} {what}")


def check_announced_size(path: Path, content: bytes) -> None:
    kind = path.suffix.lower()
    if kind == ".stl":
        check_counts(path, 0, _binary_stl_count(content) or content.count(b"endfacet"))
    elif kind == ".obj":
        check_counts(path, content.count(b"\nv "), content.count(b"\nf "))
    else:
        check_counts(path, *(sum(map(int, re.findall(each, content))) for each in _VERTICES_AND_FACES[kind]))
    if kind == ".vtp" and sum(_packed_array_sizes(content)) > MAX_MESH_BYTES:
        raise InputError(f"{path} is damaged, or unpacks to more than {MAX_MESH_BYTES >> 20} MB")


def is_complete(kind: str, content: bytes) -> bool:
    """VTK reads on past the end of a PLY file, and takes what there is of an STL file."""
    if kind == ".stl":
        return bool(_binary_stl_count(content)) or b"endsolid" in content[-1024:].lower()
    return _is_complete_ply(content) if kind == ".ply" else bool(content)


def _binary_stl_count(content: bytes) -> int:
    """Zero for text, and for a file that is shorter than it says."""
    announced = int.from_bytes(content[80:84], "little")
    return announced if 50 * announced <= len(content) - 84 else 0


def _is_complete_ply(content: bytes) -> bool:
    header, end_mark, body = content.partition(b"end_header")
    if not (header.startswith(b"ply") and end_mark):
        return False
    elements, least_bytes, count = 0, 0, 0
    for words in map(bytes.split, header.splitlines()):
        match words:
            case [b"element", _, number] if number.isdigit() and len(number) < 20:
                count = int(number)
                elements += count
            case [b"property", value, _] if value in _PLY_SIZES:
                least_bytes += count * _PLY_SIZES[value]
            case [b"property", b"list", length, value, name] if {length, value} <= _PLY_SIZES.keys():
                least_bytes += count * (_PLY_SIZES[length] + 3 * _PLY_SIZES[value] * name.startswith(b"vertex_ind"))
            case [b"element" | b"property", *_]:
                return False
    return body.rstrip().count(b"\n") >= elements if b"format ascii" in header else len(body) > least_bytes


def _packed_array_sizes(content: bytes) -> Iterator[int]:
    """In a compressed VTP file each array starts with its number of blocks and their unpacked size."""
    if b"compressor=" not in content[:1024]:
        return
    word = 8 if b'header_type="UInt64"' in content[:1024] else 4
    starts = [base64.b64decode(text) for text in re.findall(rb'format="binary"[^<>]*>\s*([A-Za-z0-9+/]{24})', content)]
    if appended := re.search(rb'<AppendedData encoding="(\w+)">\s*_', content):
        for offset in re.findall(rb'offset="(\d{1,20})', content[: appended.start()]):
            at = appended.end() + int(offset)
            start = content[at : at + 24]
            if appended[1] == b"raw":
                starts.append(start)
            elif re.fullmatch(rb"[A-Za-z0-9+/]{24}|[A-Za-z0-9+/]{22}==", start):
                starts.append(base64.b64decode(start))
    order: Literal["big", "little"] = "big" if b"BigEndian" in content[:1024] else "little"
    for start in starts:
        yield int.from_bytes(start[:word], order) * int.from_bytes(start[word : 2 * word], order)
