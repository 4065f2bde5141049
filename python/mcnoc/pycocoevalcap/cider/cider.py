"""CIDEr-D, which pycocoevalcap calls CIDEr."""

import numpy
from numpy.typing import NDArray

from .._metric import Captions, measure


class Cider:
    def __init__(self, test: None = None, refs: None = None, n: int = 4, sigma: float = 6.0) -> None:
        if (n, sigma) != (4, 6.0):
            raise ValueError(f"n is {n} and sigma is {sigma}, and only the usual 4 and 6.0 are supported")

    def compute_score(self, gts: Captions, res: Captions) -> tuple[float, NDArray[numpy.float64]]:
        """The score, and each image's. Document frequencies are those of `gts`."""
        overall, by_image = measure(gts, res, ["CIDEr"])[0]
        return numpy.float64(overall), numpy.array(by_image)

    def method(self) -> str:
        return "CIDEr"
