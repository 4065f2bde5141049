#!/usr/bin/env python3
"""Time each kind of work beside its peer, taking turns, and print a Markdown table of the medians.

Work that needs files is run only if they are named. A peer that is not installed is left out, and said to be.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

PEERS = Path(__file__).parent / "peers"
# Regions, feature, embedding, hidden, attention and words, as in `mcnoc bench step`.
SHAPES = {"small": (20, 512, 256, 256, 128, 2500), "paper": (36, 2048, 1000, 1200, 768, 10000)}
PHOTOS = 12

# From what a command printed, and the seconds that it ran, to the seconds of its work.
Reading = Callable[[str, float], float]


def last_line(printed: str, _: float) -> float:
    return float(printed.split()[-1])


def whole_run(_: str, seconds: float) -> float:
    return seconds


@dataclass
class Side:
    """One of the two commands of a comparison."""

    name: str
    command: list[str]
    read: Reading = last_line

    def run(self) -> tuple[float, float]:
        """Seconds, and the peak megabytes of its largest process."""
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
            start = time.perf_counter()
            child = subprocess.Popen(self.command, stdout=out, stderr=errors)
            _, status, usage = os.wait4(child.pid, 0)
            seconds, child.returncode = time.perf_counter() - start, status
            out.seek(0)
            errors.seek(0)
            if status != 0:
                raise RuntimeError(f"{self.name} did not run: {errors.read().strip().splitlines()[-1:]}")
            return self.read(out.read(), seconds), usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def step_operations(shape: str) -> float:
    """Billions of operations in the matrix products of one of our steps: 10 images, and 590 tokens of 50 captions."""
    regions, feature, embedding, hidden, attention, words = SHAPES[shape]
    gates, nodes, tokens = 4 * hidden, 10 * (regions + 1), 590
    a_token = (embedding + feature + 2 * hidden) * gates + hidden * (attention + embedding) + embedding * words
    trained = tokens * a_token + (tokens - 50) * 2 * hidden * gates + nodes * feature * attention + 10 * feature * gates
    return (6 * trained + 4 * nodes * feature * feature) / 1e9


def comparisons(options: argparse.Namespace) -> dict[str, tuple[Side, Side]]:
    mcnoc, python = str(options.bin / "mcnoc"), sys.executable
    torch_device = options.device if options.device.startswith("cuda") else "cpu"

    def ours(*work: str) -> Side:
        return Side(
            "mcnoc", [mcnoc, "bench", *work, "--device", torch_device if options.device == "auto" else options.device]
        )

    def peer(name: str, script: str, *arguments: str, read: Reading = last_line) -> Side:
        return Side(name, [python, str(PEERS / script), *arguments], read)

    found = {}
    for work, shape in [("step", "small"), ("step", "paper"), ("decode", "small")]:
        found[f"{work} {shape}"] = ours(work, shape), peer("PyTorch", "pytorch_speed.py", work, shape, torch_device)
    found["default step small"] = (
        ours("step", "small", "--defaults"),
        peer("PyTorch", "pytorch_speed.py", "defaults", "small", torch_device),
    )
    if options.run:
        beam_search = ours("caption", options.run, "--set", "decode.samples=0")
        found["default decoding"] = ours("caption", options.run), Side("our beam search", beam_search.command)
    found["step small with reasoning"] = ours("step", "small", "--reasoning"), ours("step", "small")
    if options.photos:
        photos = [str(path) for path in sorted(options.photos.rglob("*.jpg"))[:PHOTOS]]
        found["extract"] = ours("extract", *photos), peer("PyTorch", "pytorch_speed.py", "extract", *photos)
        for part in ("encoder", "prefill", "decoding", "smolvlm", "whole"):
            for precision in ("f32", "int8"):
                theirs = peer(
                    f"transformers, {precision}", "smolvlm.py", part.replace("whole", "smolvlm"), precision, *photos
                )
                found[f"photo {part}, against {precision}"] = ours("photo", part, *photos), theirs
    if options.text:
        lines = len(options.text.read_text().splitlines())
        linear = [mcnoc, "triplets", "bench", str(options.text), "--set", "parser.prose=linear"]
        parser = Side("mcnoc", linear, lambda rate, _: lines / float(rate.split()[0]))
        found["parse"] = parser, peer("spaCy", "others.py", "parse", str(options.text))
    if options.shards:
        found["shards"] = ours("shards", options.shards), peer("pyarrow", "others.py", "shards", options.shards)
    if options.score:
        references, predictions = options.score
        for name, flags in [("score", ["--by-domain", "--no-meteor"]), ("score with METEOR", ["--by-domain"])]:
            command = [mcnoc, "score", "--references", references, "--predictions", predictions, "--json", *flags]
            reference = peer("pycocoevalcap", "reference_scores.py", references, predictions, *flags, read=whole_run)
            found[name] = Side("mcnoc", command, whole_run if "--no-meteor" in flags else with_meteor), reference
    return found


def with_meteor(printed: str, seconds: float) -> float:
    if '"METEOR": "' in printed:
        sys.exit("METEOR's resources are missing: run `make meteor`")
    return seconds


def compare(name: str, ours: Side, peer: Side, rounds: int) -> tuple[str, float]:
    """A row of the table, and our seconds."""
    own: list[tuple[float, float]] = []
    other: list[tuple[float, float]] = []
    for number in range(rounds):
        own.append(ours.run())
        try:
            if len(other) == number:
                other.append(peer.run())
        except RuntimeError as problem:
            print(f"{name}: {problem}", file=sys.stderr)

    def cells(runs: list[tuple[float, float]]) -> str:
        return f"{statistics.median(run[0] for run in runs):.3g} | {max(run[1] for run in runs):.0f}"

    ratios = [theirs[0] / mine[0] for mine, theirs in zip(own, other, strict=False)]
    rest = f"{cells(other)} | {statistics.median(ratios):.2f}" if other else "not installed | |"
    return f"| {name} | {cells(own)} | {peer.name} | {rest} |", statistics.median(run[0] for run in own)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=Path("target/release"), help="the folder of mcnoc's binaries")
    parser.add_argument("--device", default="cpu", help="cpu, cuda:N or wgpu; auto means cpu")
    parser.add_argument("--rounds", type=int, default=3, help="turns of each side")
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD", help="the work whose name has one of these")
    parser.add_argument("--run", metavar="OUT", help="a trained run to decode with, such as out/mini")
    parser.add_argument("--photos", type=Path, metavar="DIR", help="JPEG photos to extract and to caption")
    parser.add_argument("--text", type=Path, metavar="FILE", help="lines to parse")
    parser.add_argument("--shards", metavar="DIR", help="shards to read, such as out/mini/shards/train")
    parser.add_argument("--score", nargs=2, metavar=("NOCAPS", "PREDICTIONS"), help="captions to score by domain")
    options = parser.parse_args()

    print("| Work | Seconds | MB | Peer | Its seconds | Its MB | Times as fast |\n|---|--:|--:|---|--:|--:|--:|")
    seconds = {}
    for name, (ours, peer) in comparisons(options).items():
        if any(word in name for word in options.only):
            row, seconds[name] = compare(name, ours, peer, max(options.rounds, 1))
            print(row, flush=True)
    if options.device in ("auto", "cpu"):
        rate = 1 / Side("mcnoc", [str(options.bin / "mcnoc"), "bench", "product"]).run()[0]
        print(f"\nA large matrix product runs at {rate:.0f} GFLOP/s here.")
        for shape in (shape for shape in SHAPES if f"step {shape}" in seconds):
            print(
                f"The whole {shape} step reaches {step_operations(shape) / seconds[f'step {shape}'] / rate:.0%} of that."
            )


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, OSError) as problem:
        sys.exit(f"error: {problem}")
