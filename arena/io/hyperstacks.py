"""How a stack's file lays out and describes its planes, so that another can do the same."""

from dataclasses import replace

from arena.io.errors import reading
from arena.io.metadata import Metadata, long_labels
from arena.io.open_files import OpenFile
from arena.io.series import Series
from arena.io.stack import Stack
from arena.io.writers import Hyperstack


def hyperstack_of(stack: Stack) -> Hyperstack:
    """For a stack of all planes, or of one channel's volumes. Its first file speaks for all."""

    def first(file: OpenFile) -> tuple[Series, Metadata]:
        with reading(file.path, 0):
            return file.contents.series[0], file.contents.series[0].metadata()

    series, metadata = stack._files.use(stack._paths[0], first)
    labels, whole = stack._options.axes or metadata.labels, len(stack) == series.count
    frames = "Z" if whole and "Z" in labels and "T" not in labels and series.depths == 1 else "T"

    stored = long_labels(series.axes, series.array.shape)
    if not stack._all_planes:
        stored = stored.replace("C", "")
    coloured = series.is_rgb and stack._all_planes
    # The image's axes come last. What lay behind them, or ran across files, goes first.
    before, _, behind = stored.replace("X", "Y").partition("Y")
    leading = behind.replace("Y", "")[::-1] + before
    leading = "".join(dict.fromkeys(leading if "T" in leading else f"T{leading}")).replace("T", frames)
    axes = f"{leading.replace('C', '')}YXS" if coloured else f"{leading}YX"

    steps = dict(metadata.steps)
    if stack._options.axes and series.axes.index("X") < series.axes.index("Y"):
        steps = {{"X": "Y", "Y": "X"}.get(axis, axis): step for axis, step in steps.items()}
    names = metadata.channels if len(metadata.channels) == series.channels else ()
    if not stack._all_planes:
        names = names[stack._options.channel or 0 :][:1]
    unchanged = whole and stack._all_planes and not stack._options.axes
    metadata = replace(
        metadata,
        # ImageJ often keeps a time lapse as slices, with its interval.
        steps={axis: step for axis, step in steps.items() if axis in f"T{axes}"},
        channels=names,
        imagej={
            key: value
            for key, value in metadata.imagej.items()
            if stack._all_planes and (unchanged or key != "Labels")
        },
    )
    return Hyperstack(axes, frames, metadata)
