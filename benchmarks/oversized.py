"""The time and peak memory in which small files of huge tables are read or refused. For Linux."""

import argparse
import gzip
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

READ = "import shrinkzoo as sz, sys; print('read', sz.read_table(sys.argv[1]).shape)"
FIT = "import shrinkzoo as sz, sys; sz.fit(sys.argv[1], 'y')"
COMMAND = (
    "import sys; from shrinkzoo.cli import main; "
    "sys.argv[1:] = 'fit', sys.argv[1], '--target', 'y', '--out', sys.argv[1] + '.nc'; main()"
)
SPARSE = (
    "import numpy as np, scipy.sparse as sp, shrinkzoo as sz; "
    "sz.fit(sp.eye_array(5000, 20_000, format='csr'), np.arange(5000.0), model='mlp')"
)


def far_cell(path: Path, note: str | None = None) -> None:
    import openpyxl

    page = openpyxl.Workbook().active
    for row in [["x", "y"], *([x, x % 3] for x in range(20))]:
        page.append(row)
    page["XFD1048576"] = note
    page["XFD1048576"].font = openpyxl.styles.Font(bold=True)
    page.merge_cells("D1:E1")
    page.parent.save(path)


def far_note(path: Path) -> None:
    far_cell(path, "checked")


def zero_rows(path: Path) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    block = pa.table(dict.fromkeys("xy", np.zeros(10**6)))
    with pq.ParquetWriter(path, block.schema) as writer:
        for _ in range(60):
            writer.write_table(block)


def repeated_text(path: Path) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    column = pa.DictionaryArray.from_arrays(np.zeros(10**5, "int32"), ["a" * 10**5])
    pq.write_table(pa.table({"x": column}), path, store_schema=False)


def gzipped(path: Path) -> None:
    path.write_bytes(gzip.compress(b"0,1\n" * 10**7) * 100)


def zipped(path: Path) -> None:
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("rows.csv", "w") as file,
    ):
        file.writelines([b"0,1\n" * 10**7] * 25)


def short_cells(path: Path) -> None:
    path.write_bytes(gzip.compress(b"0,1\n" * 10**7) * 4)


def stata_bytes(path: Path) -> None:
    import numpy as np
    import pandas as pd

    frame = pd.DataFrame(np.zeros((10**6, 80), "int8")).add_prefix("x")
    frame.to_stata(path, write_index=False, compression="gzip")


def huge_index(path: Path) -> None:
    path.write_text("1 1:1 2000000000:1\n0 2:1\n")


CASES: dict[str, tuple[Callable[[Path], None], str]] = {
    "xlsx, a formatted far cell": (far_cell, READ),
    "xlsx, a note in a far cell": (far_note, READ),
    "Parquet, 60 million rows: read_table": (zero_rows, READ),
    "Parquet, 60 million rows: fit": (zero_rows, FIT),
    "Parquet, 60 million rows: the command": (zero_rows, COMMAND),
    "sparse, 5,000 × 20,000, for a network": (Path.touch, SPARSE),
    "Parquet, 10 GB of repeated text": (repeated_text, READ),
    "gzip of 4 GB": (gzipped, READ),
    "zip of 1 GB": (zipped, READ),
    "gzip of 80 million short cells": (short_cells, READ),
    "Stata, 80 million bytes": (stata_bytes, READ),
    "libsvm, an index of 2 billion": (huge_index, READ),
}


def measure(program: str, path: Path, limit: float) -> str:
    """In a new process, with its imports."""
    environment = os.environ | {"SHRINKZOO_MEMORY_GB": str(limit)}
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-c", program, path],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        last = process.stdout.read().strip().splitlines()[-1]
        usage = os.wait4(process.pid, 0)[2]
    seconds = time.perf_counter() - started
    outcome = "refused" if "would need about" in last else last
    return f"{seconds:4.1f} s  {usage.ru_maxrss / 1e6:.2f} GB  {outcome}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=float, default=2, help="SHRINKZOO_MEMORY_GB")
    limit = parser.parse_args().limit
    # A child's peak starts from its parent's, so this process imports and writes nothing itself.
    with tempfile.TemporaryDirectory() as folder, multiprocessing.Pool(1) as writer:
        for name, (write, program) in CASES.items():
            path = Path(folder, write.__name__)
            if not path.exists():
                writer.apply(write, [path])
            print(f"{name:40}{measure(program, path, limit)}", flush=True)


if __name__ == "__main__":
    main()
