"""What the metrics have in common."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import _mcnoc
from .._scoring import paired

Captions = Mapping[Any, Sequence[str]]


def measure(
    references: Captions, predictions: Captions, keys: Sequence[str], meteor: tuple[Path, Path] | None = None
) -> list[tuple[float, list[float]]]:
    """For each of `keys`, the score and each image's, in the order of `references`. Captions are only split at spaces."""
    images = paired(references, predictions, dict.fromkeys([*references, *predictions]))
    overall, rows = _mcnoc.score(images, True, meteor)
    return [(overall[key] / 100, [row[key] / 100 for row in rows]) for key in keys]
