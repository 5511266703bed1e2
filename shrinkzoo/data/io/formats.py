"""What a file holds, told by its first bytes and not by its name."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from shrinkzoo.errors import InputError
from shrinkzoo.runtime.parallel import ignoring_warnings

HEAD = 1024  # bytes that tell a format
ZIP = b"PK\x03\x04"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_STATA = re.compile(rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01")

_AS_CSV = "Save the table as CSV."
_BY_NUMPY = "Open it with numpy.load, and fit to the array."
# The start of each format that is known but not read, with its name and a remedy.
_UNREAD = {
    rb"\$FL[23]": (
        "an SPSS file",
        "Save it as CSV or Stata, or open it with pandas.read_spss.",
    ),
    rb"(?s:.{0,200})SPSS PORT FILE": ("an SPSS portable file", _AS_CSV),
    rb"RD[ABX][23]\r?\n[ABX]\r?\n|[BX]\n[\0\x02\x03]\0\0"
    rb"|A\r?\n[23]\r?\n\d{6}\r?\n(131840|197888)": (
        "an R data file",
        "Save the data frame with R's write.csv.",
    ),
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": (
        "a SAS file",
        "Save it as CSV, or open it with pandas.read_sas.",
    ),
    rb"ARROW1\0|FEA1\0": ("a Feather or Arrow file", "Open it with pandas.read_feather."),
    rb"\xff{4}(?s:..)\0\0": ("an Arrow stream", _AS_CSV),
    rb"\x93NUMPY": ("a NumPy file", _BY_NUMPY),
    rb"MATLAB \d\.\d MAT-file": ("a MATLAB file", _AS_CSV),
    rb"\x89HDF\r\n|CDF[\x01\x02\x05]": (
        "an HDF5 or netCDF file, such as a saved fit",
        "Give a table.",
    ),
    rb"SQLite format 3\0": ("an SQLite database", _AS_CSV),
    rb"ORC[\0-\x08\x0b\x0c\x0e-\x1f]|ORC\n[\0-\x08]": ("an ORC file", _AS_CSV),
    rb"Obj\x01": ("an Avro file", _AS_CSV),
    rb"\x80[\x02-\x05]": ("a Python pickle", _AS_CSV),
    rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:': ("JSON", "Open it with pandas.read_json."),
    rb"(\xef\xbb\xbf)?\s*<(?i:\?xml|!doctype|html|table)\b": ("HTML or XML", _AS_CSV),
    rb"%PDF-\d": ("a PDF document", _AS_CSV),
    rb"7z\xbc\xaf|Rar!\x1a": ("a 7-Zip or RAR archive", "Unpack it."),
}


def refuse_unread(head: bytes) -> None:
    """Name a format that is not read, which would otherwise be taken for bad text."""
    for start, (name, remedy) in _UNREAD.items():
        if re.match(start, head):
            raise _unread(name, remedy)


def refuse_unread_zip(members: list[str]) -> None:
    """Likewise for the formats that are zip archives."""
    if "mimetype" in members:
        raise _unread("an OpenDocument file", "Save it as CSV or Excel.")
    if "xl/workbook.bin" in members:
        raise _unread("a binary workbook (.xlsb)", "Save it as .xlsx or CSV.")
    if members and all(name.endswith(".npy") for name in members):
        raise _unread("a NumPy file", _BY_NUMPY)


def _unread(name: str, remedy: str) -> InputError:
    return InputError(f"It is {name}, which shrinkzoo does not read. {remedy}")


def is_parquet(head: bytes) -> bool:
    return head.startswith(b"PAR1") and b"\0" in head[:HEAD]


def is_workbook(head: bytes) -> bool:
    return head.startswith((ZIP, _OLD_EXCEL))


def is_stata(head: bytes) -> bool:
    return _STATA.match(head) is not None


@contextmanager
def decoding(kind: str, quiet: bool = False) -> Iterator[None]:
    """Turn any failure into an InputError: each library has many for a damaged file.

    `quiet` hides the library's warnings, and for that time those of other threads.
    """
    try:
        with ignoring_warnings() if quiet else nullcontext():
            yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"It is damaged, or is not {kind}: {error}") from error
