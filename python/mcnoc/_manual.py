"""Triplets: from text, and as a manual."""

from __future__ import annotations

from collections.abc import Iterable
from os import PathLike
from typing import TYPE_CHECKING, NamedTuple, overload

from . import _mcnoc

if TYPE_CHECKING:
    import pyarrow


class Triplet(NamedTuple):
    """A statement about two things."""

    subject: str
    relation: str
    object: str


@overload
def parse(text: str) -> list[Triplet]: ...  # type: ignore[overload-overlap]
@overload
def parse(text: Iterable[str]) -> list[list[Triplet]]: ...
def parse(text: str | Iterable[str]) -> list[Triplet] | list[list[Triplet]]:
    """The triplets of an English text, or those of each of many texts, which are parsed on all cores."""
    parsed = _mcnoc.parse([text] if isinstance(text, str) else list(text))
    triplets = [[Triplet(*names) for names in own] for own in parsed]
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
