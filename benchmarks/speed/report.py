"""The results as a Markdown table and as a picture."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from benchmarks.speed.harness import Result

COLUMNS = ("Work", "Peer", "Peer's time", "Ours", "Floor", "Ratio", "Target", "First call", "At 10x", "Note")
TABLE_START, TABLE_END = "<!-- written by python -m benchmarks.speed --docs -->", "<!-- end of the table -->"
MET, MISSED, INK = "#2a78b5", "#d1603d", "#222222"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    unit, size = ("s", 1.0) if seconds >= 0.9995 else ("ms", 1e-3) if seconds >= 0.9995e-3 else ("µs", 1e-6)
    return f"{seconds / size:.3g} {unit}"


def cells(result: Result) -> list[str]:
    return [
        result.work,
        result.peer,
        duration(result.peer_time),
        duration(result.our_time),
        duration(result.floor),
        f"{result.ratio:.2f}",
        f"{result.target:g}, {'met' if result.met else '**missed**'}",
        duration(result.first_call),
        "" if result.tenfold is None else f"{result.tenfold:.2f}",
        result.note,
    ]


def line(texts: Sequence[str]) -> str:
    return f"| {' | '.join(texts)} |"


@dataclass
class Run:
    """What a run measured."""

    hardware: str
    results: list[Result] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1), encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> "Run":
        saved = json.loads(path.read_text(encoding="utf-8"))
        return cls(saved["hardware"], [Result(**result) for result in saved["results"]], saved["remarks"])

    def markdown(self) -> str:
        """The table, without its empty columns."""
        columns = [
            column for column in zip(COLUMNS, *map(cells, self.results), strict=True) if any(column[1:])
        ]
        rows = zip(*((name, "---", *texts) for name, *texts in columns), strict=True)
        return "\n\n".join([f"Measured on {self.hardware}.", "\n".join(map(line, rows)), *self.remarks])

    def update(self, page: Path) -> None:
        """Replace the table in `page`, and the picture beside it."""
        before, rest = page.read_text(encoding="utf-8").split(TABLE_START)
        _, after = rest.split(TABLE_END)
        page.write_text(f"{before}{TABLE_START}\n{self.markdown()}\n{TABLE_END}{after}", encoding="utf-8")
        plot(self.results, self.hardware, page.with_suffix(".png"))


def plot(results: Sequence[Result], hardware: str, path: Path) -> None:
    """One bar for each ratio, starting from the peer's speed, with a tick at its target."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 1.4 + 0.32 * len(results)), layout="constrained")
    axes = figure.subplots()
    places = range(len(results))
    colours = [MET if result.met else MISSED for result in results]
    axes.barh(places, [result.ratio - 1 for result in results], left=1, height=0.6, color=colours)
    axes.plot([result.target for result in results], places, "|", color=INK, markersize=14, label="target")
    for place, result in zip(places, results, strict=True):
        axes.text(1.06 * max(result.ratio, result.target, 1), place, f"{result.ratio:.2f}", va="center")
    axes.axvline(1, color=INK, linewidth=0.8)
    axes.set_xscale("log")
    axes.set_xticks(ticks := [0.5, 1, 2, 5, 10, 20, 50, 100, 1000], [f"{tick:g}" for tick in ticks])
    axes.set_xlim(0.3, 1.7 * max(max(result.ratio, result.target) for result in results))
    labels = [f"{result.work}, against {result.peer}".replace("`", "") for result in results]
    axes.set_yticks(places, labels, fontsize=9)
    axes.set_ylim(len(results) - 0.4, -0.6)
    axes.set_xlabel("Peer's time over ours")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper right", frameon=False)
    figure.suptitle(hardware, fontsize=10)
    figure.savefig(path, dpi=110)
