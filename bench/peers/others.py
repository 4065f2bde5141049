#!/usr/bin/env python3
"""Time the peers of the parser and of the shard reader.

others.py parse FILE       seconds for spaCy to make a tree of each line, on one core
others.py shards FOLDER    seconds for pyarrow to read every row into NumPy arrays and Python lists
"""

import statistics
import sys
import time
from pathlib import Path


def parse(path: Path) -> float:
    import spacy

    parser, lines = spacy.load("en_core_web_sm", exclude=["ner"]), path.read_text().splitlines()
    start = time.perf_counter()
    for _ in parser.pipe(lines, batch_size=256):
        pass
    return time.perf_counter() - start


def shards(folder: Path) -> float:
    from pyarrow import parquet

    times = []
    for _ in range(4):
        start = time.perf_counter()
        for path in sorted(folder.glob("*.parquet")):
            for rows in parquet.ParquetFile(path).iter_batches(32, use_threads=False):
                rows["features"].flatten().flatten().to_numpy()
                rows["captions"].to_pylist()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


if __name__ == "__main__":
    print(f"{ {'parse': parse, 'shards': shards}[sys.argv[1]](Path(sys.argv[2])):.5f}")
