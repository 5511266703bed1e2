"""What a failed write leaves behind is cleared away."""

import os
import subprocess
import sys

import pytest

from shrinkzoo.runtime.files import replacing

KILLED = """
import os, sys
from shrinkzoo.runtime.files import replacing
with replacing(sys.argv[1]) as temporary:
    temporary.write_text("half")
    os._exit(9)
"""
COMPILING = """
import sys, jax, shrinkzoo.cli as cli
cli.app = lambda **_: print(jax.jit(lambda x: x + 1)(1))
cli.main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs advisory locks")
def test_stale_temporary_files_go_and_those_in_use_stay(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED, tmp_path / "a"], check=False)
    assert len(list(tmp_path.iterdir())) == 1
    for name in (f".{'0' * 32}.tmp", ".mine.tmp"):
        (tmp_path / name).write_text("old")
        os.utime(tmp_path / name, (0, 0))
    with replacing(tmp_path / "a") as first:
        first.write_text("a")
        with replacing(tmp_path / "b") as second:
            second.write_text("b")
    contents = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert contents == {"a": "a", "b": "b", ".mine.tmp": "old"}


def test_a_truncated_entry_of_the_compilation_cache_is_replaced(tmp_path, monkeypatch):
    def run():
        result = subprocess.run([sys.executable, "-c", COMPILING], capture_output=True, text=True)
        assert (result.stdout, result.stderr) == ("2\n", "")

    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path))
    run()
    (entry,) = tmp_path.glob("*-cache")
    entry.write_bytes(entry.read_bytes()[:100])
    run()
    assert entry.stat().st_size > 100
