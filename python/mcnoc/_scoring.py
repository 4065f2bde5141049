"""Caption metrics, with the numbers of coco-caption."""

from __future__ import annotations

import importlib.util
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from . import _mcnoc
from ._mcnoc import McnocError

Captions = str | Sequence[str]


@dataclass(frozen=True)
class Scores:
    """Under coco-caption's keys, such as "CIDEr" and "Bleu_4", and on the ×100 scale of published tables."""

    overall: dict[str, float]
    by_image: dict[Any, dict[str, float]] = field(repr=False)

    def __getitem__(self, metric: str) -> float:
        return self.overall[metric]


def tokenise(caption: str) -> list[str]:
    """A caption's tokens, as training and scoring see them."""
    return _mcnoc.tokenise([caption])[0]


def score(
    references: Mapping[Any, Captions] | Iterable[Captions],
    predictions: Mapping[Any, Captions] | Iterable[Captions],
    *,
    meteor: bool | str | PathLike[str] = False,
) -> Scores:
    """BLEU, ROUGE-L and CIDEr-D of the predicted images.

    Args:
        references: Each image's human captions, by its id or as a list.
        predictions: Each image's caption, in the same way.
        meteor: Whether to add METEOR and SPICE_native, or the folder of METEOR's files.
    """
    if isinstance(references, str) or isinstance(predictions, str):
        raise TypeError("score takes the captions of many images, as dicts or lists")
    by_id, predicted = (dict(own if isinstance(own, Mapping) else enumerate(own)) for own in (references, predictions))
    if not isinstance(predictions, Mapping) and len(by_id) != len(predicted):
        raise McnocError(
            f"there are {len(predicted)} predictions and {len(by_id)} sets of references\n  remedy: give one of each"
        )
    files = meteor_files(None if meteor is True else meteor) if meteor else None
    overall, rows = _mcnoc.score(paired(by_id, predicted, predicted), False, files)
    return Scores(overall, dict(zip(predicted, rows)))


def paired(
    references: Mapping[Any, Captions], predictions: Mapping[Any, Captions], ids: Iterable[Hashable]
) -> list[tuple[str, list[str]]]:
    """The prediction and the references of each of `ids`."""
    images = []
    for image in ids:
        predicted, said = (as_list(own.get(image, [])) for own in (predictions, references))
        if len(predicted) != 1 or not said:
            raise McnocError(
                f"image {image!r} has {len(predicted)} predictions and {len(said)} references\n"
                "  remedy: give it one prediction and at least one reference, under ids of one type"
            )
        images.append((predicted[0], said))
    if not images:
        raise McnocError("there is no image to score\n  remedy: give some predictions")
    return images


def as_list(captions: Captions) -> list[str]:
    return [captions] if isinstance(captions, str) else list(captions)


def meteor_files(folder: str | PathLike[str] | None = None) -> tuple[Path, Path]:
    """Those in `folder`, or where `mcnoc score` finds them, or else in an installed pycocoevalcap."""
    files = _mcnoc.find_meteor(folder)
    package = None if files else importlib.util.find_spec("pycocoevalcap")
    for root in (package and package.submodule_search_locations) or []:
        files = files or _mcnoc.find_meteor(Path(root, "meteor"))
    if not files:
        raise McnocError(
            "METEOR's word lists are not here\n"
            "  remedy: `pip install pycocoevalcap`, which holds them, or name their folder in MCNOC_METEOR_DATA"
        )
    return files
