#!/usr/bin/env python3
"""Run held-out COCO at full size on borrowed features, and print each stage's time and memory. Its scores are not results.

Build first: cargo build --release --workspace --bins --examples. A stage that is up to date is not run again, so give a
fresh FOLDER, or remove FOLDER/out, for a whole table.
"""

import argparse
import json
import subprocess
import sys
import tomllib
from pathlib import Path

from compare import Side, whole_run

STAGES = ["fetch", "classes", "features", "shards", "corpus", "triplets", "manual", "train", "evaluate", "report"]
ON_THE_DEVICE = {"features", "train", "evaluate"}
# As many as Visual Genome has.
PHRASES = 5_400_000
TRIPLETS = 200_000
KEPT_ROLES = ["open_images_classes", "open_images_hierarchy", "wiktionary", "word_vectors"]


def write_sources(options: argparse.Namespace) -> Path:
    """Makes the large sources, unless they are there, and returns the file that names them."""
    folder = options.folder.resolve() / "sources"
    path = folder / "sources.toml"
    if path.exists():
        return path
    examples = options.bin / "examples"
    subprocess.run([examples / "full_size", options.ids, options.captions, options.mini, folder], check=True)
    subprocess.run([examples / "large_corpus", options.phrases, str(PHRASES), folder], check=True)
    given = tomllib.loads(options.sources.read_text())
    sources = {role: options.sources.parent / given[role] for role in KEPT_ROLES if role in given}
    sources |= {
        "coco_split": options.ids,
        "coco_captions": folder / "captions.json",
        "coco_instances": options.boxes,
        "coco_features": folder / "features",
        "vg_regions": folder / "region_descriptions.json.zip",
        "vg_images": folder / "image_data.json",
    }
    path.write_text("".join(f"{role} = {json.dumps(str(file.resolve()))}\n" for role, file in sources.items()))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the sources and the run go: 8 GB")
    for name, meaning in [
        ("ids", "split_noc_coco.json"),
        ("captions", "COCO's captions, of as many of those images as you have"),
        ("boxes", "COCO's instances, likewise"),
        ("phrases", "real phrases of Visual Genome, one a line"),
        ("mini", "a finished run that lends its features, such as out/mini"),
        ("sources", "that run's SOURCES, for the classes and Wiktionary"),
    ]:
        parser.add_argument(f"--{name}", type=Path, required=True, help=meaning)
    parser.add_argument("--bin", type=Path, default=Path("target/release"), help="the folder of mcnoc's binaries")
    parser.add_argument("--device", default="cpu", help="cpu, cuda:N or wgpu")
    parser.add_argument("--steps", type=int, default=100, help="of each phase of training, the only thing that is cut")
    parser.add_argument("--until", choices=STAGES, default="report", help="the last stage")
    options = parser.parse_args()

    run = ["--profile", "heldout-coco", "--sources", str(write_sources(options)), "--out", str(options.folder / "out")]
    run += ["--set", f"train.steps={options.steps} decode.samples=96 sample.triplets={TRIPLETS}"]
    print("| Stage | Seconds | Peak MB |\n|---|--:|--:|")
    for stage in STAGES[: STAGES.index(options.until) + 1]:
        device = ["--device", options.device] if stage in ON_THE_DEVICE else []
        seconds, megabytes = Side(stage, [str(options.bin / "mcnoc"), stage, *run, *device], whole_run).run()
        print(f"| {stage} | {seconds:.1f} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, OSError, subprocess.CalledProcessError) as problem:
        sys.exit(f"error: {problem}")
