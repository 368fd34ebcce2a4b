"""Prints the rows of a Parquet file or folder as JSON lines, for bench/input/parquet_rows.cc.

    python -m recperf.parquet PATH [COLUMN...]

Without columns, it prints all of them for the first rows. Notes and errors go to stderr.
"""

import json
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

try:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq
except ImportError:
    sys.exit("it is Parquet, which needs pyarrow; run `pip install pyarrow`")

_FIRST_ROWS = 1000
_ROWS_AT_ONCE = 16384


def _parts(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    parts: list[Path] = []
    others: list[Path] = []
    for file in sorted(filter(Path.is_file, path.rglob("*")), key=_in_number_order):
        # Spark's _SUCCESS, _temporary and .crc files.
        if any(name.startswith(("_", ".")) for name in file.relative_to(path).parts):
            continue
        with file.open("rb") as start:
            is_part = file.suffix == ".parquet" or start.read(4) == b"PAR1"
        (parts if is_part else others).append(file)
    if not parts:
        sys.exit("it is a folder with no Parquet file; name a log's file")
    if others:
        print(
            f"left out {len(others)} files that are not Parquet, such as", end=" ", file=sys.stderr
        )
        print(repr(others[0].name), file=sys.stderr)
    return parts


def _in_number_order(file: Path) -> str:
    """part-2 comes before part-10."""
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(20), str(file))


def _joined(*pieces: Any) -> Any:
    texts = (pa.scalar(p, pa.large_string()) if isinstance(p, str) else p for p in (*pieces, ""))
    return pc.binary_join_element_wise(*texts)


def _object(names: Sequence[str], columns: Sequence[Any]) -> Any:
    pieces: list[Any] = []
    for name, column in zip(names, columns, strict=True):
        pieces += [f"{',' if pieces else '{'}{json.dumps(name)}:", _as_json(column)]
    return _joined(*pieces, "}")


def _as_json(values: Any) -> Any:
    """The JSON of each value. Arrow's kernels make it, as Python would take ten times as long."""
    kind = values.type
    if isinstance(kind, pa.BaseExtensionType):
        return _as_json(values.storage)
    if pa.types.is_dictionary(kind):
        return _as_json(values.dictionary_decode())
    if pa.types.is_map(kind):
        return _as_json(values.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
    if pa.types.is_struct(kind):
        text = _object([field.name for field in kind], values.flatten())
    elif pa.types.is_nested(kind):
        lists = values.cast(pa.large_list(kind.value_type))
        starts = pc.subtract(lists.offsets, lists.offsets[0])
        items = lists.values.slice(lists.offsets[0].as_py(), starts[-1].as_py())
        comma = pa.scalar(",", pa.large_string())
        text = pc.binary_join(pa.LargeListArray.from_arrays(starts, _as_json(items)), comma)
        text = _joined("[", text, "]")
    elif pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        text = values.cast(pa.large_string())
    else:
        text = _as_json_string(values)
    return text.fill_null("null")


def _as_json_string(values: Any) -> Any:
    kind = values.type
    if "binary" in str(kind):
        # The prefix keeps two lengths of zeros apart.
        hexadecimal = [
            value if value is None else f"x{value.hex()}" for value in values.to_pylist()
        ]
        values = pa.array(hexadecimal, pa.large_string())
    elif pa.types.is_timestamp(kind):
        values = values.cast(pa.timestamp(kind.unit))  # a zone would need the system's database
    text = values.cast(pa.large_string())
    if pc.any(pc.match_substring_regex(text, r'["\\\x00-\x1f]')).as_py():
        return pa.array(map(json.dumps, text.to_pylist()), pa.large_string())
    return _joined('"', text, '"')


def _require_exact(part: Path, batch: Any) -> None:
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if column.type == pa.float32() and (pc.max(pc.abs(column)).as_py() or 0) >= 2**24:
            sys.exit(f"{part.name}: column {name!r} has lost digits as float32; export integers")


def _batches(part: Path, wanted: Sequence[str]) -> Iterator[Any]:
    """`wanted` may name a field inside a column, as in user.id."""
    file = pq.ParquetFile(part, buffer_size=1 << 20, pre_buffer=False)
    names = file.schema_arrow.names
    chosen = [n for n in names if any(f"{w}.".startswith(f"{n}.") for w in wanted)]
    for column in wanted:
        if not any(f"{column}.".startswith(f"{name}.") for name in chosen):
            sys.exit(f"its part {part.name} has no column {column!r}")
    rows = _ROWS_AT_ONCE if wanted else _FIRST_ROWS
    for batch in file.iter_batches(rows, columns=chosen or None, use_threads=False):
        if wanted:
            _require_exact(part, batch)
        yield batch


def main(path: Path, wanted: Sequence[str]) -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    rows = 0
    for part in _parts(path):
        try:
            for batch in filter(len, _batches(part, wanted)):
                lines = _joined(_object(batch.schema.names, batch.columns), "\n")
                size = pc.sum(pc.binary_length(lines)).as_py()
                sys.stdout.buffer.write(lines.buffers()[2].slice(0, size))
                rows += len(batch)
                if not wanted and rows >= _FIRST_ROWS:
                    return
        except (OSError, pa.ArrowException) as error:
            sys.exit(f"pyarrow cannot read {part.name}: {error}")
    if not rows:
        sys.exit("it has no row")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
