"""Captions of images that show objects no training caption mentions, and caption scores without Java.

>>> import mcnoc
>>> mcnoc.parse("a drone flies over a field")
[Triplet(subject='drone', relation='fly over', object='field')]

Every call releases the GIL. Progress and warnings go to the logger `mcnoc`.
"""

from ._captioner import Caption, Captioner, NamedObject, Tally
from ._manual import Triplet, parse, read_manual
from ._mcnoc import McnocError, __version__
from ._scoring import Scores, score, tokenise

__all__ = [
    "Caption",
    "Captioner",
    "McnocError",
    "NamedObject",
    "Scores",
    "Tally",
    "Triplet",
    "__version__",
    "parse",
    "read_manual",
    "score",
    "tokenise",
]
