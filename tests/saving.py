"""A table, saved in each of the ways that people do. All must read back as the clean one."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile

import pandas as pd


def _csv(frame, encoding="utf-8", **options):
    return frame.to_csv(**{"index": False} | options).encode(encoding)


def _binary(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def _zipped(frame, buffer):
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("table.csv", _csv(frame))
        archive.writestr("__MACOSX/._table.csv", b"\0")


def _respelled(frame, numbers=None, truths=None):
    """Each number through a function, and each truth value as one of a pair."""
    text = frame.astype(object)
    for name, column in frame.items():
        if column.dtype.kind in "if" and numbers:
            text[name] = column.map(numbers, na_action="ignore")
        elif column.dtype.kind == "b" and truths:
            text[name] = column.astype(object).map(dict(enumerate(truths)).get)
    return text


def _grouped(thousands, decimal):
    return lambda number: f"{number:,}".translate({ord(","): thousands, ord("."): decimal})


def _spaced_out(frame):
    """Blank rows and columns, before, within and after."""
    frame = frame.copy()
    for place in (frame.shape[1], 2, 0):
        frame.insert(place, "", None, allow_duplicates=True)
    lines = _csv(frame).splitlines(keepends=True)
    blank = b"," * (frame.shape[1] - 1) + b"\n"
    return b"".join([b"\n", *lines[:3], blank, b"\n", *lines[3:], blank, b"\n"])


def _titled_sheet(frame, buffer):
    with pd.ExcelWriter(buffer, engine="openpyxl") as writer:
        frame.to_excel(writer, startrow=2, startcol=1)
        writer.sheets["Sheet1"]["A1"] = "Survey results"
        writer.book.create_sheet("Notes")["A1"] = "None."


WAYS = {
    "clean": _csv,
    "semicolons": lambda x: _csv(x, sep=";"),
    "tabs": lambda x: _csv(x, sep="\t"),
    "bars": lambda x: _csv(x, sep="|"),
    "spaces": lambda x: _csv(x, sep=" ", na_rep="NA"),
    "separator hint": lambda x: b"sep=^\r\n" + _csv(x, sep="^"),
    "decimal commas": lambda x: _csv(x, sep=";", decimal=","),
    "quoted decimal commas": lambda x: _csv(x, decimal=","),
    "commas between thousands": lambda x: _csv(_respelled(x, _grouped(",", "."))),
    "points between thousands": lambda x: _csv(_respelled(x, _grouped(".", ",")), sep=";"),
    "spaces between thousands": lambda x: _csv(
        _respelled(x, _grouped("\xa0", ",")), "cp1252", sep=";"
    ),
    "apostrophes between thousands": lambda x: _csv(_respelled(x, _grouped("'", ".")), sep=";"),
    "byte-order mark": lambda x: _csv(x, "utf-8-sig", quoting=csv.QUOTE_NONNUMERIC),
    "UTF-16": lambda x: _csv(x, "utf-16", sep="\t", lineterminator="\r\n"),
    "UTF-16 without a mark": lambda x: _csv(x, "utf-16-be"),
    "Windows-1252": lambda x: "Données à jour\r\n".encode("cp1252") + _csv(x, "cp1252"),
    "carriage returns": lambda x: _csv(x, lineterminator="\r"),
    "title": lambda x: b"Survey, second wave\nExported 2024-01-31\n\n" + _csv(x),
    "padded title": lambda x: b"Survey" + b"," * (x.shape[1] - 1) + b"\n" + _csv(x),
    "footer": lambda x: _csv(x) + b"\nSource: the survey\n",
    "no header": lambda x: _csv(x, header=False),
    "empty rows and columns": _spaced_out,
    "unnamed index": lambda x: _csv(x, index=True),
    "row names of R": lambda x: _csv(x.rename(lambda row: row + 1), index=True, index_label=False),
    "padded names": lambda x: _csv(x.rename(columns=" {}  ".format)),
    "padded cells": lambda x: _csv(x).replace(b",", b" , "),
    "repeated name": lambda x: _csv(pd.concat([x, x.iloc[:, 1]], axis=1)),
    "quoted numbers": lambda x: _csv(x, quoting=csv.QUOTE_ALL),
    **{
        f"missing as {word}": lambda x, word=word: _csv(x, na_rep=word)
        for word in ("NA", "?", "n/a", "NULL", "NaN", "#N/A", "None", "-", ".")
    },
    **{
        f"truth as {pair[1]}": lambda x, pair=pair: _csv(_respelled(x, truths=pair))
        for pair in (("FALSE", "TRUE"), ("no", "Yes"), ("F", "T"), ("n", "y"))
    },
    "gzip": lambda x: gzip.compress(_csv(x)),
    "bzip2": lambda x: bz2.compress(_csv(x)),
    "xz": lambda x: lzma.compress(_csv(x)),
    "zip": lambda x: _binary(lambda buffer: _zipped(x, buffer)),
    "Excel": lambda x: _binary(lambda buffer: x.to_excel(buffer, index=False)),
    "Excel with a title": lambda x: _binary(lambda buffer: _titled_sheet(x, buffer)),
    "Parquet": lambda x: x.to_parquet(),
}
