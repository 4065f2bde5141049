"""ROUGE-L."""

from collections.abc import Sequence

import numpy
from numpy.typing import NDArray

from .._metric import Captions, measure


class Rouge:
    def calc_score(self, candidate: Sequence[str], refs: Sequence[str]) -> float:
        """The score of one image."""
        return self.compute_score({0: refs}, {0: candidate})[0]

    def compute_score(self, gts: Captions, res: Captions) -> tuple[float, NDArray[numpy.float64]]:
        """The score, and each image's."""
        overall, by_image = measure(gts, res, ["ROUGE_L"])[0]
        return numpy.float64(overall), numpy.array(by_image)

    def method(self) -> str:
        return "Rouge"
