"""A file's bytes, from inside any compression or archive."""

import bz2
import gzip
import io
import lzma
import os
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import IO, Any

import pyarrow as pa

from shrinkzoo.data.io.formats import HEAD, ZIP, decoding, refuse_unread, refuse_unread_zip
from shrinkzoo.errors import InputError, listing
from shrinkzoo.runtime.memory import require_memory

_STREAMS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
}
_GROWTH = 6  # from a table's text to the peak of reading it
_PIECE = 1 << 24


def unpack(file: IO[bytes]) -> bytes:
    """The bytes inside any compression, and any archive of one file."""
    data = _drain(file, os.fstat(file.fileno()).st_size)
    with decoding("a compressed table"):
        for _ in range(3):
            inner = _unwrap(data)
            if inner is None:
                break
            data = inner
    return data


def unpacking(file: io.BufferedReader) -> IO[bytes]:
    """A stream of the bytes inside one layer of compression, if there is one."""
    head = file.peek(HEAD)
    return next((opener(file) for x, opener in _STREAMS.items() if head.startswith(x)), file)


def is_archive(head: bytes) -> bool:
    return head.startswith((ZIP, *_STREAMS)) or _is_tar(head)


def _is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def require_room_to_read(size: int) -> None:
    require_memory(_GROWTH * size, "Reading it", "Save fewer rows or columns.")


def _drain(file: IO[bytes], stated: int = 0) -> bytes:
    """All its bytes. A stream states no size, so it is refused as soon as it has given too many."""
    pieces = [file.read(HEAD)]
    refuse_unread(pieces[0])
    require_room_to_read(stated)
    while piece := file.read(_PIECE):
        pieces.append(piece)
        require_room_to_read(sum(map(len, pieces)))
    return b"".join(pieces)


def _unwrap(data: bytes) -> bytes | None:
    """What one layer of compression or archive holds, or None if `data` is neither."""
    for start, opener in _STREAMS.items():
        if data.startswith(start):
            return _drain(opener(io.BytesIO(data)))
    if _is_tar(data):
        tar = tarfile.TarFile(fileobj=io.BytesIO(data))
        member = tar.getmember(_only([member.name for member in tar if member.isfile()]))
        file = tar.extractfile(member)
        assert file is not None
        return _drain(file, member.size)
    if not data.startswith(ZIP):
        return None
    archive = zipfile.ZipFile(io.BytesIO(data))
    names = [name for name in archive.namelist() if not name.endswith("/")]
    refuse_unread_zip(names)
    if "[Content_Types].xml" in names:  # a workbook, which stays as it is
        require_room_to_read(sum(part.file_size for part in archive.infolist()))
        return None
    entry = archive.getinfo(_only(names))
    return _drain(archive.open(entry), entry.file_size)


def _only(names: list[str]) -> str:
    """The name of an archive's one file, hidden ones aside."""
    names = [name for name in names if not PurePosixPath(name).name.startswith(".")]
    if len(names) != 1:
        raise InputError(f"It holds {listing(names) or 'no file'}. Unpack the one you want.")
    return names[0]
