"""Time nvCOMP 6 on streams of LZ4 or zstd that are on the GPU already: a limit, not a reader.

  python benches/nvcomp_streams.py LZ4|Zstd BYTES FILE

FILE has the streams, each after its stored length in four bytes, and each gives BYTES. One that is
that long is stored as it is, and costs nothing. It prints the GB/s of output, or `absent` if nvCOMP
is not installed.
"""

import argparse
import importlib
import struct
from collections.abc import Iterator
from pathlib import Path

from peers import Nvcomp


def split(stored: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(stored):
        (length,) = struct.unpack_from("<I", stored, start)
        yield stored[start + 4 : start + 4 + length]
        start += 4 + length


def rate(codec: str, size: int, streams: list[bytes]) -> float:
    on_gpu, on_cpu = Nvcomp(codec), getattr(importlib.import_module("numcodecs"), codec)()
    # numcodecs takes LZ4 after its decompressed length.
    prefix = struct.pack("<I", size) if codec == "LZ4" else b""
    compressed = [stream for stream in streams if len(stream) != size]
    seconds = on_gpu.seconds(compressed, size, lambda stream: on_cpu.decode(prefix + stream))
    return len(streams) * size / seconds


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("codec", choices=["LZ4", "Zstd"])
    parser.add_argument("size", type=int, metavar="BYTES")
    parser.add_argument("file", type=Path, metavar="FILE")
    args = parser.parse_args()
    try:
        print(f"{rate(args.codec, args.size, list(split(args.file.read_bytes()))) / 1e9:.4f}")
    except ImportError:
        print("absent")


if __name__ == "__main__":
    main()
