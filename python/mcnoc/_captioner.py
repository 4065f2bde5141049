"""From photos to captions."""

from __future__ import annotations

import io
import json
import os
import struct
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _mcnoc
from ._manual import Triplet, as_table
from ._settings import Settings, as_overrides

if TYPE_CHECKING:
    import PIL.Image
    import pyarrow

Path: TypeAlias = "str | os.PathLike[str]"
Photo: TypeAlias = "Path | bytes | bytearray | memoryview | PIL.Image.Image | NDArray[Any]"

# They share each pass over the generator's weights, and Ctrl-C is heard between two such batches.
PHOTOS_AT_ONCE = 4
PNG_MODES = {"1", "L", "LA", "P", "RGB", "RGBA"}
# PNG's colour type for each number of channels.
COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}


@dataclass(frozen=True)
class NamedObject:
    """A novel object that a caption names."""

    name: str
    score: float
    box: tuple[float, float, float, float]
    """Left, top, right and bottom, in pixels. It is the whole photo if nothing places the object."""
    triplets: list[Triplet]
    """Those of the manual that spoke for it."""


@dataclass(frozen=True)
class Caption:
    """What is said of one photo."""

    text: str
    objects: list[NamedObject]
    explanation: dict[str, Any] = field(repr=False)
    """All that led to it, with the keys of `mcnoc caption --json --explain`."""
    confidence: float | None = None
    """The expected share of its content words that one of five people would use too."""

    def __str__(self) -> str:
        return self.text


class Tally(NamedTuple):
    """What became of the photos of a collection."""

    captioned: int
    skipped: int
    """They were done already."""
    failed: int


class Captioner:
    """A loaded model. One serves many threads.

    Args:
        model: A checkpoint, an output folder, or the built-in "general" (the default) or "mini".
        objects: An objects file, whose objects are added to all that the model knows.
        only: The only novel objects to look for.
        manual: More triplets, as CSV, TSV or Parquet. With `only_manual`, they replace the model's.
        matcher: A SigLIP model, or "none".
        example_encoder: A DINOv2 model, for the objects' example photos.
        device: "auto", "cpu", "cuda:N" or "wgpu".
        settings: Such as `{"decode.threshold": 0.3}`, as `mcnoc caption --set` takes them.
    """

    def __init__(
        self,
        model: Path | None = None,
        *,
        objects: Path | None = None,
        only: str | Iterable[str] = (),
        manual: Path | None = None,
        only_manual: bool = False,
        matcher: Path | None = None,
        example_encoder: Path | None = None,
        device: str = "auto",
        settings: Settings | None = None,
    ) -> None:
        self._captioner = _mcnoc.Captioner(
            {
                "model": model,
                "objects": objects,
                "only": [only] if isinstance(only, str) else list(only),
                "manual": manual,
                "only_manual": only_manual,
                "matcher": matcher and os.fspath(matcher),
                "example_encoder": example_encoder and os.fspath(example_encoder),
                "device": device,
                "overrides": as_overrides(settings),
            }
        )

    def caption(self, photo: Photo, settings: Settings | None = None) -> Caption:
        """Captions a path, the bytes of a file, a PIL image or an array. `settings` hold for this call alone."""
        return self.caption_all([photo], settings)[0]

    def caption_all(self, photos: Iterable[Photo], settings: Settings | None = None) -> list[Caption]:
        """The same for many, which is faster. No caption depends on the other photos."""
        if isinstance(photos, (str, bytes)) or (isinstance(photos, np.ndarray) and is_one_photo(photos)):
            raise TypeError("caption_all takes a list of photos, and caption takes one")
        overrides = as_overrides(settings)
        captions: list[Caption] = []
        remaining = iter(photos)
        while batch := [as_file(photo) for photo in islice(remaining, PHOTOS_AT_ONCE)]:
            for fields in json.loads(self._captioner.caption(batch, len(captions), overrides)):
                captions.append(as_caption(fields | {"image_id": len(captions)}))
        return captions

    def caption_collection(
        self,
        photos: Path | Iterable[Path],
        output: Path | None = None,
        *,
        beside: bool = False,
        overwrite: bool = False,
        shard: tuple[int, int] = (0, 1),
        settings: Settings | None = None,
    ) -> Tally:
        """Captions files and folders as `mcnoc caption --output` does. It saves as it goes, and skips what is done.

        Args:
            output: A .csv, .jsonl or .parquet file, with a row for each photo. One that cannot be read has an `error`.
            beside: Whether to write each caption into a .txt file beside its photo.
            overwrite: Whether to replace .txt files that are there, and an output of another model or of other settings.
            shard: `(i, n)` does every n-th photo from the i-th, counted from 0.
        """
        job = {
            "photos": [photos] if isinstance(photos, (str, os.PathLike)) else list(photos),
            "output": output,
            "beside": beside,
            "overwrite": overwrite,
            "shard": f"{shard[0]}/{shard[1]}",
            "overrides": as_overrides(settings),
        }
        return Tally(*self._captioner.caption_collection(job))

    def manual(self) -> pyarrow.Table:
        """The model's triplets, with yours."""
        return as_table(self._captioner.manual())


def as_file(photo: Photo) -> Path | bytes:
    if isinstance(photo, (str, os.PathLike)):
        return photo
    if isinstance(photo, (bytes, bytearray, memoryview)):
        return bytes(photo)
    if isinstance(photo, np.ndarray):
        return as_png(photo)
    if not hasattr(photo, "getexif"):
        kinds = "a path, the bytes of a file, a PIL image or a NumPy array"
        raise TypeError(f"a photo is {kinds}, and not {type(photo).__name__}")
    # PIL would clip wide numbers to a byte, which leaves a white picture.
    if photo.mode.startswith(("I", "F")):
        return as_png(np.asarray(photo), photo.getexif().tobytes().removeprefix(b"Exif\0\0"))
    file = io.BytesIO()
    (photo if photo.mode in PNG_MODES else photo.convert("RGB")).save(
        file, "PNG", compress_level=0, exif=photo.getexif()
    )
    return file.getvalue()


def is_one_photo(pixels: NDArray[Any]) -> bool:
    """Whether an array has the shape of a photo: rows, columns, and up to four channels."""
    return pixels.size > 0 and (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in COLOUR_TYPES))


def as_png(pixels: NDArray[Any], exif: bytes = b"") -> bytes:
    """The PNG file of an array of bytes, of 16-bit numbers, or of floats from 0 to 1 or to 255."""
    if not is_one_photo(pixels) or pixels.dtype.kind not in "buif":
        raise ValueError(f"a photo's array has numbers in the shape (height, width, channels), and not {pixels.shape}")
    lowest, highest = pixels.min(), pixels.max()
    if not 0 <= lowest <= highest <= (255 if pixels.dtype.kind == "f" else 65535):
        raise ValueError(f"the photo's values run from {lowest} to {highest}: scale them to bytes first")
    if pixels.dtype.kind in "bf":
        pixels = np.round(pixels * (255.0 if highest <= 1 else 1.0))
    depth = 8 if highest <= 255 else 16
    height, width = pixels.shape[:2]
    rows = np.ascontiguousarray(pixels, f">u{depth // 8}").reshape(height, -1).view(np.uint8)

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, depth, COLOUR_TYPES[pixels.size // (height * width)], 0, 0, 0)
    # Each row starts with the number of its filter, which is none.
    data = zlib.compress(np.pad(rows, ((0, 0), (1, 0))).tobytes(), 0)
    chunks = [(b"IHDR", header), (b"eXIf", exif), (b"IDAT", data)]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*pair) for pair in chunks if pair[1]) + chunk(b"IEND", b"")


def as_caption(fields: dict[str, Any]) -> Caption:
    objects = [
        NamedObject(
            named["name"],
            named["score"],
            tuple(named["corners"]),
            [Triplet(*support["triplet"]) for support in named["triplets"]],
        )
        for named in fields["objects"]
    ]
    return Caption(fields["caption"], objects, fields, fields["confidence"])
