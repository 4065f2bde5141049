"""Triplets: from text, and as a manual."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from os import PathLike
from typing import TYPE_CHECKING, NamedTuple, overload

from . import _mcnoc
from ._settings import Settings, as_overrides

if TYPE_CHECKING:
    import pyarrow

# Ctrl-C is heard between two such batches.
TEXTS_AT_ONCE = 256


class Triplet(NamedTuple):
    """A statement about two things."""

    subject: str
    relation: str
    object: str


@lru_cache(maxsize=1)
def load_parser(overrides: tuple[str, ...], device: str) -> _mcnoc.Parser:
    return _mcnoc.Parser(overrides, device)


@overload
def parse(text: str, settings: Settings | None = None, device: str = "cpu") -> list[Triplet]: ...  # type: ignore[overload-overlap]
@overload
def parse(text: Iterable[str], settings: Settings | None = None, device: str = "cpu") -> list[list[Triplet]]: ...
def parse(
    text: str | Iterable[str], settings: Settings | None = None, device: str = "cpu"
) -> list[Triplet] | list[list[Triplet]]:
    """The triplets of an English text, or those of each of many texts, which are parsed on all cores.

    The first call downloads the neural parser's encoder, unless `settings` are `{"parser.prose": "linear"}`.
    """
    parser = load_parser(tuple(as_overrides(settings)), device)
    remaining = iter([text] if isinstance(text, str) else text)
    triplets: list[list[Triplet]] = []
    while batch := list(islice(remaining, TEXTS_AT_ONCE)):
        triplets.extend([Triplet(*names) for names in found] for found in parser.parse(batch))
    return triplets[0] if isinstance(text, str) else triplets


def read_manual(path: str | PathLike[str]) -> pyarrow.Table:
    """The manual of an output folder, or of a Parquet, CSV or TSV file."""
    return as_table(_mcnoc.read_manual(path))


def as_table(rows: list[tuple[str, str, str, int, list[str]]]) -> pyarrow.Table:
    # It takes longer to import than all the rest.
    import pyarrow

    text = pyarrow.string()
    kinds = {
        "subject": text,
        "relation": text,
        "object": text,
        "count": pyarrow.uint64(),
        "sources": pyarrow.list_(text),
    }
    return pyarrow.table([[row[column] for row in rows] for column in range(len(kinds))], pyarrow.schema(kinds))
