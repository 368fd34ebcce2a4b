"""Reads a log of clicks or ratings as batches for DLRM, without holding it in memory."""

import csv
import gzip
import hashlib
import itertools
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torchrec import KeyedJaggedTensor
from torchrec.datasets.utils import Batch

CRITEO_COLUMNS = ["label", *(f"I{n}" for n in range(1, 14)), *(f"C{n}" for n in range(1, 27))]


class LogError(Exception):
    """The file is not as the flags say."""


@dataclass(frozen=True)
class Sample:
    label: bool
    dense: list[float]
    bags: list[list[int]]


class ClickLog:
    """A UTF-8 file with commas, semicolons or tabs, which may be gzipped.

    Its first line names the columns, unless it is one of Criteo's 40-column files. `dense` and
    `ids` default to Criteo's columns. An id is any text, and is hashed to one of `rows` rows.
    """

    def __init__(
        self,
        path: Path,
        label: str,
        dense: Sequence[str] | None,
        ids: Sequence[str] | None,
        *,
        positive_from: float,
        rows: int,
    ) -> None:
        self._path, self._positive_from, self._rows = path, positive_from, rows
        start = next(self._lines(), "")
        self._delimiter = max("\t;,", key=start.count)
        first = next(self._records(), (0, [""]))[1]
        self._has_header = not (len(first) == len(CRITEO_COLUMNS) and first[0] in ("0", "1"))
        self._columns = first if self._has_header else CRITEO_COLUMNS
        self.dense = [*(self._numbered("I") if dense is None else dense)]
        self.ids = [*(self._numbered("C") if ids is None else ids)]
        self._label = self._position(label)
        self._dense, self._ids = ([*map(self._position, names)] for names in (self.dense, self.ids))
        if not self.ids:
            raise LogError(f"name the columns of ids with --ids; {path} has {self._columns}")

    @property
    def dense_width(self) -> int:
        """DLRM needs one dense feature at least."""
        return max(len(self.dense), 1)

    def batches(self, size: int, rank: int, ranks: int, first_step: int) -> Iterator[Batch]:
        """This rank's part of each step. The log starts again when it ends."""
        mine = itertools.islice(self._endless(), first_step * size * ranks + rank, None, ranks)
        while True:
            samples = [self._sample(*record) for record in itertools.islice(mine, size)]
            bags = [sample.bags[key] for key in range(len(self.ids)) for sample in samples]
            ids = KeyedJaggedTensor(
                self.ids,
                torch.tensor([id_ for bag in bags for id_ in bag], dtype=torch.int64),
                lengths=torch.tensor([len(bag) for bag in bags], dtype=torch.int32),
            )
            dense = torch.tensor([sample.dense or [0.0] for sample in samples])
            yield Batch(dense, ids, torch.tensor([sample.label for sample in samples]))

    def _numbered(self, letter: str) -> list[str]:
        """In the order of their numbers, so that a column keeps its table if the file's changes."""
        names = [name for name in self._columns if re.fullmatch(f"(?i){letter}[0-9]+", name)]
        return sorted(names, key=lambda name: int(name[1:]))

    def _position(self, name: str) -> int:
        found = [n for n, column in enumerate(self._columns) if column.lower() == name.lower()]
        if len(found) != 1:
            raise LogError(f"{self._path} needs one column {name!r}, but has {self._columns}")
        return found[0]

    def _lines(self) -> Iterator[str]:
        opener = gzip.open if self._path.suffix == ".gz" else open
        try:
            with opener(self._path, "rt", encoding="utf-8-sig", newline="") as file:
                yield from (line for line in file if line.strip())
        except (OSError, EOFError, UnicodeError) as fault:
            raise LogError(f"cannot read {self._path} as UTF-8 text: {fault}") from None

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(self._lines(), delimiter=self._delimiter, skipinitialspace=True)
        try:
            for number, record in enumerate(reader, start=1):
                if any(cells := [cell.strip() for cell in record]):
                    yield number, cells
        except csv.Error as fault:
            raise LogError(f"{self._path} is not CSV: {fault}") from None

    def _endless(self) -> Iterator[tuple[int, list[str]]]:
        while True:
            record = None
            for record in itertools.islice(self._records(), self._has_header, None):
                yield record
            if record is None:
                raise LogError(f"{self._path} has no samples")

    def _sample(self, row: int, cells: list[str]) -> Sample:
        place = f"{self._path}, row {row}"
        if len(cells) < len(self._columns) or any(cells[len(self._columns) :]):
            raise LogError(f"{place} has {len(cells)} cells, not {len(self._columns)}")
        dense = [_number(cells[column] or "0", place) for column in self._dense]
        return Sample(
            _number(cells[self._label], place) >= self._positive_from,
            [math.copysign(math.log1p(abs(value)), value) for value in dense],
            [[self._row_of(cells[column])] if cells[column] else [] for column in self._ids],
        )

    def _row_of(self, text: str) -> int:
        # pandas writes the id 17 as 17.0 if its column has an empty cell.
        text = re.sub(r"^(-?[0-9]+)\.0+$", r"\1", unicodedata.normalize("NFC", text))
        digest = hashlib.blake2b(text.encode(), digest_size=8).digest()
        return int.from_bytes(digest, "little") % self._rows


def _number(text: str, place: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise LogError(f"{place}: {text!r} is no number such as 1234.5")
