"""From photos to captions."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _mcnoc
from ._manual import Triplet, as_table

if TYPE_CHECKING:
    import PIL.Image
    import pyarrow

Path: TypeAlias = "str | os.PathLike[str]"
Photo: TypeAlias = "Path | bytes | bytearray | memoryview | PIL.Image.Image"
Settings: TypeAlias = Mapping[str, object]

# They share each pass over the generator's weights, and Ctrl-C is heard between two such batches.
PHOTOS_AT_ONCE = 4
PNG_MODES = {"1", "L", "LA", "P", "RGB", "RGBA", "I;16"}


@dataclass(frozen=True)
class NamedObject:
    """A novel object that a caption names."""

    name: str
    score: float
    box: tuple[float, float, float, float]
    """Left, top, right and bottom, in pixels."""
    triplets: list[Triplet]
    """Those of the manual that spoke for it."""


@dataclass(frozen=True)
class Caption:
    """What is said of one photo."""

    text: str
    objects: list[NamedObject]
    explanation: dict[str, Any] = field(repr=False)
    """All that led to it, with the keys of `mcnoc caption --json --explain`."""

    def __str__(self) -> str:
        return self.text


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
        """Captions a path, the bytes of a file, or a PIL image. `settings` hold for this call alone."""
        return self.caption_all([photo], settings)[0]

    def caption_all(self, photos: Iterable[Photo], settings: Settings | None = None) -> list[Caption]:
        """The same for many, which is faster. No caption depends on the other photos."""
        if isinstance(photos, (str, bytes)):
            raise TypeError("caption_all takes a list of photos, and caption takes one")
        overrides = as_overrides(settings)
        captions: list[Caption] = []
        remaining = iter(photos)
        while batch := [as_file(photo) for photo in islice(remaining, PHOTOS_AT_ONCE)]:
            for fields in json.loads(self._captioner.caption(batch, len(captions), overrides)):
                captions.append(as_caption(fields | {"image_id": len(captions)}))
        return captions

    def manual(self) -> pyarrow.Table:
        """The model's triplets, with yours."""
        return as_table(self._captioner.manual())


def as_overrides(settings: Settings | None) -> list[str]:
    def plain(value: Any) -> Any:
        """A path, or one of numpy's numbers."""
        return value.item() if hasattr(value, "item") else os.fspath(value)

    return [f"{key}={json.dumps(value, default=plain, ensure_ascii=False)}" for key, value in (settings or {}).items()]


def as_file(photo: Photo) -> Path | bytes:
    if isinstance(photo, (str, os.PathLike)):
        return photo
    if isinstance(photo, (bytes, bytearray, memoryview)):
        return bytes(photo)
    if not hasattr(photo, "getexif"):
        raise TypeError(f"a photo is a path, the bytes of a file or a PIL image, and not {type(photo).__name__}")
    file = io.BytesIO()
    (photo if photo.mode in PNG_MODES else photo.convert("RGB")).save(
        file, "PNG", compress_level=0, exif=photo.getexif()
    )
    return file.getvalue()


def as_caption(fields: dict[str, Any]) -> Caption:
    first = [] if fields["position"] is None else [fields["object"]]
    objects = [
        NamedObject(
            own["name"],
            own["score"],
            tuple(own["corners"]),
            [Triplet(*support["triplet"]) for support in own["triplets"]],
        )
        for own in first + fields.get("others", [])
    ]
    return Caption(fields["caption"], objects, fields)
