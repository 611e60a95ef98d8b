"""Flags that cannot go together, refused before any file is opened."""

from arena.cli.arguments import Job
from arena.io.errors import InputError


def check_combinations(job: Job) -> None:
    turning, volume = job.motion != "shift", job.depth == "volume"
    beyond_shifts = "--field" if job.field else f"--motion {job.motion}" if turning else None
    limits = len(job.max_shift) if isinstance(job.max_shift, tuple) else None
    refusals = [
        (job.all_planes and not job.aligned, "--all-planes says what --aligned writes; give --aligned FILE"),
        (job.dtype and not job.aligned, "--dtype says what --aligned writes; give --aligned FILE"),
        (
            job.interpolation and not (job.aligned or job.plot),
            "--interpolation says how frames are moved; give --aligned FILE",
        ),
        (
            job.flat and "int" in (job.dtype or ""),
            f"--flat gives values near 1, which --dtype {job.dtype} would round away; use float32",
        ),
        (job.field and turning, "--field follows rotation and scale too; give either it or --motion"),
        (beyond_shifts and volume, f"{beyond_shifts} measures 2-D frames; use --depth mean, max or a number"),
        (
            beyond_shifts and job.method != "precise",
            f"{beyond_shifts} has only the precise method; leave out --method",
        ),
        (
            beyond_shifts and job.interpolation == "fourier",
            f"fourier interpolation only shifts; with {beyond_shifts}, use cubic, linear or nearest",
        ),
        (job.field and job.track, "--track follows whole frames, so it cannot go with --field"),
        (
            job.track and job.scheduler,
            "--track measures each frame after the one before, so it cannot go with --scheduler",
        ),
        (
            job.track and job.reference == "mean",
            "--track is for a scene that changes, which has no sharp mean; leave out --reference mean",
        ),
        (limits == 2 and volume, "--max-shift for volumes is one number, or DEPTHS,ROWS,COLUMNS"),
        (
            limits == 3 and not volume,
            "--max-shift is one number or ROWS,COLUMNS; three are for --depth volume",
        ),
    ]
    for refused, cause in refusals:
        if refused:
            raise InputError(cause)
