"""CPU time and resident memory of `arena register --aligned`, for a stack and for one ten times as long.

python -m benchmarks.files [--frames 200] [--side 512] [--backend auto] [--folder DIR]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
import tifffile
from scipy import ndimage

_MARGIN = 16
# A child's ru_maxrss starts from its parent's size, so the child reports its own high-water mark.
_COMMAND = """
import sys
from arena.cli import main
status = main(sys.argv[1:])
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
sys.exit(status)
"""


def drifting(count: int, side: int) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(0)
    scene = 2000 + 1000 * ndimage.gaussian_filter(rng.normal(size=(side + _MARGIN,) * 2), 2)
    for top, left in rng.integers(0, _MARGIN, (count, 2)):
        yield scene[top : top + side, left : left + side].astype(np.uint16)


def save_npy(folder: Path, count: int, side: int) -> Path:
    stack = np.lib.format.open_memmap(folder / "in.npy", "w+", np.uint16, (count, side, side))
    for number, frame in enumerate(drifting(count, side)):
        stack[number] = frame
    return folder / "in.npy"


def save_tiff(folder: Path, count: int, side: int) -> Path:
    with tifffile.TiffWriter(folder / "in.tif", bigtiff=True) as writer:
        for frame in drifting(count, side):
            writer.write(frame)
    return folder / "in.tif"


def save_hdf5(folder: Path, count: int, side: int) -> Path:
    with h5py.File(folder / "in.h5", "w") as file:
        stack = file.create_dataset("data", (count, side, side), np.uint16, chunks=(1, side, side))
        for number, frame in enumerate(drifting(count, side)):
            stack[number] = frame
    return folder / "in.h5"


def save_folder(folder: Path, count: int, side: int) -> Path:
    (folder / "in").mkdir()
    for number, frame in enumerate(drifting(count, side)):
        tifffile.imwrite(folder / "in" / f"{number}.tif", frame)
    return folder / "in"


def save_hyperstack(folder: Path, count: int, side: int) -> Path:
    planes = (frame for frame in drifting(count, side) for _ in range(6))
    shape = (count, 3, 2, side, side)
    tifffile.imwrite(folder / "in.ome.tif", planes, shape=shape, dtype=np.uint16, metadata={"axes": "TZCYX"})
    return folder / "in.ome.tif"


# How the input is saved, and what follows --aligned.
CASES = {
    ".npy": (save_npy, "out.npy"),
    "TIFF, written frame by frame": (save_tiff, "out.tif"),
    "HDF5": (save_hdf5, "out.h5"),
    "Folder of TIFFs": (save_folder, "out.tif"),
    "OME, 3 depths and 2 channels": (save_hyperstack, "out.ome.tif --depth max --channel 0 --all-planes"),
    ".npy with --track 4": (save_npy, "out.npy --track 4"),
    ".npy with --field 32": (save_npy, "out.npy --field 32"),
}


def _children_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def run(case: str, count: int, options: argparse.Namespace) -> tuple[float, float]:
    """CPU seconds, which other work on the machine disturbs least, and the peak resident MiB."""
    save, (aligned, *flags) = CASES[case][0], CASES[case][1].split()
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name)
        arguments = [save(folder, count, options.side), "--backend", options.backend]
        arguments += ["-o", folder / "shifts.csv", "--aligned", folder / aligned, *flags]
        started = _children_seconds()
        done = subprocess.run([sys.executable, "-c", _COMMAND, "register", *arguments], capture_output=True)
        seconds = _children_seconds() - started
    if done.returncode or b" 0 invalid" not in done.stderr:
        raise SystemExit(done.stderr.decode())
    return seconds, int(done.stdout) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=200)
    parser.add_argument("--side", type=int, default=512)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--folder", help="where to put the stacks (default: the temporary folder)")
    parser.add_argument("--case", action="append", choices=CASES, help="default: all")
    options = parser.parse_args()
    counts = (options.frames, 10 * options.frames)
    print(f"| Input | {counts[0]:,} frames | {counts[1]:,} frames | CPU time | Memory |")
    print("|---" * 5 + "|")
    run(".npy", 2, options)  # Fills the caches of compiled kernels and bytecode.
    for case in options.case or CASES:
        short, long = (run(case, count, options) for count in counts)
        cells = " | ".join(f"{seconds:.1f} s, {resident:.0f} MiB" for seconds, resident in (short, long))
        print(f"| {case} | {cells} | {long[0] / short[0]:.1f}x | {long[1] / short[1] - 1:+.1%} |", flush=True)


if __name__ == "__main__":
    main()
