"""ROUGE-L."""

from collections.abc import Sequence

import numpy
from numpy.typing import NDArray

from .._metric import Captions, measure


def with_plain_tokens(captions: Captions) -> Captions:
    """pycocoevalcap splits these at single spaces alone, so a token may be empty or hold a line break. Each gets a name without."""

    def renamed(caption: str) -> str:
        return " ".join("t" + token.encode().hex() for token in caption.split(" "))

    return {
        image: [renamed(text) for text in ([texts] if isinstance(texts, str) else texts)]
        for image, texts in captions.items()
    }


class Rouge:
    def calc_score(self, candidate: Sequence[str], refs: Sequence[str]) -> float:
        """The score of one image."""
        return self.compute_score({0: refs}, {0: candidate})[0]

    def compute_score(self, gts: Captions, res: Captions) -> tuple[float, NDArray[numpy.float64]]:
        """The score, and each image's."""
        overall, by_image = measure(with_plain_tokens(gts), with_plain_tokens(res), ["ROUGE_L"])[0]
        return numpy.float64(overall), numpy.array(by_image)

    def method(self) -> str:
        return "Rouge"
