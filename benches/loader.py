"""Time ncfeed.torch.Loader for benches/throughput, which takes turns with it.

Each line of stdin is a JSON list: the folder, the device, the batch size, the seed and the seconds.
Each answer is a line with the GB/s of batches that were delivered. The first line says `ready`, or
`absent` if PyTorch or ncfeed is not installed.
"""

import json
import sys
import time


def rate(folder: str, device: str, batch_size: int, seed: int, seconds: float) -> float:
    """From an empty ring, and through as many epochs as it takes. None finds anything resident."""
    import torch

    import ncfeed
    from ncfeed.torch import Loader

    series = ncfeed.open(folder)
    with Loader(
        series, "v", batch_size, shuffle=True, seed=seed, device=device, reuse_between_epochs=False
    ) as loader:
        len(loader)  # The first use allocates, which the times of Rust leave out too.
        start, total = time.perf_counter(), 0
        while True:
            for batch in loader:
                total += batch.data.nbytes
                if time.perf_counter() - start >= seconds:
                    if batch.data.is_cuda:
                        torch.cuda.current_stream(loader.device).synchronize()
                    return float(total / 1e9 / (time.perf_counter() - start))


def main() -> None:
    try:
        import ncfeed.torch  # noqa: F401
    except ImportError as error:
        print(f"the loader is absent: {error}", file=sys.stderr)
        print("absent")
        return
    print("ready", flush=True)
    for line in sys.stdin:
        print(rate(*json.loads(line)), flush=True)


if __name__ == "__main__":
    main()
