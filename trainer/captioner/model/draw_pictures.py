"""Draws pictures that show no object, with true captions, for the built-in model to train on beside COCO's photos.

A generator that has seen only COCO puts people into a blank picture. Run it as `python3 draw_pictures.py FOLDER`.
It needs Pillow 10.1 or later.
"""

from __future__ import annotations

import json
import random
import sys
from collections.abc import Callable
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

# COCO's ids stay below this.
FIRST_ID = 9_000_000
PICTURES_OF_EACH_KIND = 14
COLOURS = {
    "black": (0, 0, 0),
    "white": (255, 255, 255),
    "gray": (128, 128, 128),
    "red": (205, 45, 45),
    "green": (45, 150, 65),
    "blue": (45, 95, 200),
    "yellow": (240, 215, 55),
    "orange": (240, 140, 35),
    "purple": (130, 65, 175),
}
INKS = list(COLOURS.values())[2:]
PROSE = (
    "the committee met in spring to review its budget and agreed that further work would depend on the results of a "
    "survey which members had received by post so each section of this report gives one answer with notes on method"
)

Drawn = tuple[Image.Image, list[str]]


def size(rng: random.Random) -> tuple[int, int]:
    return rng.choice([(640, 480), (512, 512), (480, 640), (320, 240), (800, 450)])


def words(rng: random.Random, count: int) -> str:
    return " ".join(rng.choices(PROSE.split(), k=count))


def blank(rng: random.Random) -> Drawn:
    colour = rng.choice([*COLOURS, "black", "black", "white", "white"])
    red, green, blue = (min(255, max(0, value + rng.randint(-8, 8))) for value in COLOURS[colour])
    forms = ["a plain {} background", "a blank {} image", "a solid {} background", "a plain {} image"]
    captions = [form.format(colour) for form in [*forms, "a blank {} picture"]]
    return Image.new("RGB", size(rng), (red, green, blue)), captions


def noise(rng: random.Random) -> Drawn:
    width, height = size(rng)
    grain = rng.choice([1, 1, 2, 3, 5])
    mode, tone = rng.choice([("RGB", "colorful"), ("L", "gray")])
    grid = (width // grain, height // grain)
    picture = Image.frombytes(mode, grid, rng.randbytes(grid[0] * grid[1] * len(mode)))
    captions = ["an image of random noise", f"a pattern of {tone} noise", "a picture of random static noise"]
    captions += ["a grainy pattern of random noise", f"an image of {tone} random noise"]
    return picture.resize((width, height), Image.Resampling.NEAREST), captions


def chart(rng: random.Random) -> Drawn:
    width, height = size(rng)
    picture = Image.new("RGB", (width, height), "white")
    draw = ImageDraw.Draw(picture)
    left, top, right, bottom = 0.12 * width, 0.14 * height, 0.94 * width, 0.86 * height
    font = ImageFont.load_default(height // 32)
    if rng.random() < 0.7:
        draw.text((left, 0.04 * height), words(rng, 3).capitalize(), fill="black", font=font)
    kind = rng.choice(["bar chart", "bar chart", "line graph", "line graph", "pie chart", "scatter plot"])
    count = 60 if kind == "scatter plot" else rng.randint(4, 11)
    step = (right - left) / count
    points = [(left + (index + 0.5) * step, rng.uniform(top, bottom - 10)) for index in range(count)]
    inks = [rng.choice(INKS)] * count if rng.random() < 0.6 else rng.choices(INKS, k=count)
    if kind == "pie chart":
        radius = 0.36 * min(width, height)
        circle = (width / 2 - radius, height / 2 - radius, width / 2 + radius, height / 2 + radius)
        cuts = [0, *sorted(rng.sample(range(20, 340, 20), 4)), 360]
        for start, end, ink in zip(cuts, cuts[1:], rng.sample(INKS, 5), strict=False):
            draw.pieslice(circle, start, end, fill=ink)
    else:
        draw.line([(left, top), (left, bottom), (right, bottom)], fill="black", width=2)
        for tick in range(rng.choice([0, 5, 5])):
            draw.text((0.04 * width, bottom - tick * (bottom - top) / 4 - 6), str(20 * tick), fill="black", font=font)
    if kind == "line graph":
        draw.line(points, fill=inks[0], width=3)
    for (x, y), ink in zip(points, inks, strict=True):
        if kind == "bar chart":
            draw.rectangle((x - 0.35 * step, y, x + 0.35 * step, bottom), fill=ink)
        if kind == "scatter plot":
            draw.ellipse((x - 3, y - 3, x + 3, y + 3), fill=ink)
    forms = ["a {} on a white background", "a {} that shows some data", "a simple {}", "an image of a {}"]
    return picture, [form.format(kind) for form in [*forms, "a {} with a white background"]]


def text(rng: random.Random) -> Drawn:
    width, height = size(rng)
    paper, ink = rng.choice([("white", "black")] * 4 + [("black", "white")])
    picture = Image.new("RGB", (width, height), paper)
    draw = ImageDraw.Draw(picture)
    letter = rng.randint(11, 30)
    margin = rng.randint(10, 50)
    last_line = rng.uniform(0.5, 1.0) * (height - margin)
    for y in range(margin, int(last_line), int(1.5 * letter)):
        line = words(rng, int((width - 2 * margin) / (2.9 * letter)))
        draw.text((margin, y), line, fill=ink, font=ImageFont.load_default(letter))
    captions = ["a page of text", f"a page of {ink} text on a {paper} background", "a page with lines of text"]
    return picture, [*captions, f"lines of {ink} text on a {paper} page", "a page of printed text"]


def main(folder: Path) -> None:
    rng = random.Random(0)
    kinds: list[Callable[[random.Random], Drawn]] = [blank, noise, chart, chart, text]
    images, annotations = [], []
    (folder / "pictures").mkdir(parents=True)
    for image_id, kind in enumerate(kinds * PICTURES_OF_EACH_KIND, FIRST_ID):
        picture, captions = kind(rng)
        picture.save(folder / "pictures" / f"{image_id}.png")
        images.append({"id": image_id, "file_name": f"{image_id}.png"})
        annotations += [{"image_id": image_id, "caption": caption} for caption in captions]
    (folder / "captions.json").write_text(json.dumps({"images": images, "annotations": annotations}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
