"""The Penn Treebank's tokens."""

from collections.abc import Mapping, Sequence
from typing import Any

from ... import _mcnoc


class PTBTokenizer:
    def __init__(self, verbose: bool = True) -> None:
        """It prints nothing."""

    def tokenize(self, captions_for_image: Mapping[Any, Sequence[Mapping[str, Any]]]) -> dict[Any, list[str]]:
        """From `{image: [{"caption": text}]}` to `{image: [text]}`, in lower case and without punctuation."""
        texts = [own["caption"] for captions in captions_for_image.values() for own in captions]
        tokenised = (" ".join(tokens) for tokens in _mcnoc.tokenise(texts))
        return {
            image: [next(tokenised) for _ in captions] for image, captions in captions_for_image.items() if captions
        }
