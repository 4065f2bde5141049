"""BLEU."""

from .._metric import Captions, measure


class Bleu:
    def __init__(self, n: int = 4) -> None:
        if not 1 <= n <= 4:
            raise ValueError(f"n is {n}, and may be from 1 to 4")
        self._keys = [f"Bleu_{order}" for order in range(1, n + 1)]

    def compute_score(self, gts: Captions, res: Captions, verbose: int = 0) -> tuple[list[float], list[list[float]]]:
        """BLEU-1 to BLEU-n, and for each of those every image's. It prints nothing."""
        orders = measure(gts, res, self._keys)
        return [overall for overall, _ in orders], [by_image for _, by_image in orders]

    def method(self) -> str:
        return "Bleu"
