"""METEOR 1.5."""

from ..._scoring import meteor_files
from .._metric import Captions, measure


class Meteor:
    def __init__(self) -> None:
        self._files = meteor_files()

    def compute_score(self, gts: Captions, res: Captions) -> tuple[float, list[float]]:
        """The score, and each image's."""
        return measure(gts, res, ["METEOR"], self._files)[0]

    def method(self) -> str:
        return "METEOR"
