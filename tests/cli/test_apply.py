"""`arena apply`, and the ways in which its table comes back from other programs."""

import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import ndimage

from tests.io.samples import frames

SHIFTS = [(0, 0), (1.25, -2.5), (-0.125, 3), (4, 0.5), (2.75, 1), (-3, -1.5)]
HEADER = "frame,dy,dx,sigma,score,valid"
ROWS = [
    f"{frame},{dy:.4f},{dx:.4f},{'0.01' if frame else 'inf'},0.9,1" for frame, (dy, dx) in enumerate(SHIFTS)
]
TABLE = "\n".join([HEADER, *ROWS, ""])
EUROPEAN = TABLE.replace(",", ";").replace(".", ",")


@pytest.fixture
def apply(arena):
    def run(table, *arguments, source="stack.npy"):
        Path("table.csv").write_bytes(table if isinstance(table, bytes) else table.encode())
        return arena("apply", "table.csv", source, "--aligned", "out.npy", "--backend", "host", *arguments)

    return run


def each_line(change, table=TABLE):
    return "".join(f"{change(line)}\n" for line in table.splitlines())


SAVED = {
    "as written": TABLE,
    "decimal commas": EUROPEAN,
    "decimal commas in quotes": each_line(lambda line: '"' + line.replace(";", '","') + '"', EUROPEAN),
    "a byte-order mark": TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 and tabs": TABLE.replace(",", "\t").encode("utf-16"),
    "carriage returns": TABLE.replace("\n", "\r").rstrip(),
    "empty rows": "\n;;;;;\n" + EUROPEAN.replace("\n", "\n;;;;;\n\n"),
    "a title": ('sep=;\n"Drift in dy and dx; Müller, 5 µm";;\n\n' + EUROPEAN).encode("cp1252"),
    "columns moved": each_line(lambda line: ", ".join(["", *line.upper().split(",")[::-1], "note"])),
    "rows sorted": "\n".join([HEADER, *ROWS[::-1]]),
    "only shifts": each_line(lambda line: ",".join(line.split(",")[1:3])).replace("dy,", "dy (px),"),
    "typeset": TABLE.replace("-", "\N{MINUS SIGN}").replace(",1\n", ",TRUE\n"),
    "a row of units": TABLE.replace("valid\n", "valid\n-,px,[pixels],px,,\n"),
    "units in the names": TABLE.replace("dy,dx", "dy in px,dx/px"),
    "a degree sign": each_line(lambda line: line + (",0" if line[0].isdigit() else ",angle (°)")).encode(
        "cp1252"
    ),
    "pandas": ","
    + "".join(f"{row - 1}," * bool(row) + f"{line}\n" for row, line in enumerate([HEADER, *ROWS])),
    "savetxt": "# dy dx\n" + "".join(f"{dy:.18e} {dx:.18e}\n" for dy, dx in SHIFTS),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_saved_again(apply, way):
    result = apply(SAVED[way], "--interpolation", "linear", "--dtype", "float32")
    assert result.err.startswith("arena: moved 6 frames of 72x96 in ")
    expected = [ndimage.shift(*pair, float, order=1) for pair in zip(frames(), SHIFTS, strict=True)]
    np.testing.assert_allclose(
        np.load("out.npy")[:, 5:-5, 5:-5], np.array(expected)[:, 5:-5, 5:-5], atol=1e-3
    )


FIELD = "frame,y,x,dy,dx\n" + "".join(
    f"{t},{y},{x},0,0\n" for t in range(6) for y in (9, 19) for x in (9, 19)
)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("", "no row that names the columns dy and dx"),
        (frames().tobytes(), "no row that names"),
        (b"PK\3\4workbook", "save the table as CSV"),
        (TABLE.replace("dy,", "dy (µm),"), "dy and dx, in pixels"),
        (HEADER, "no rows under its header"),
        ("\n".join([HEADER, *ROWS[:2], *ROWS[3:]]), "has 5 rows, but stack.npy has 6 frames"),
        (TABLE + ROWS[5], "has 7 rows, but stack.npy has 6 frames"),
        (TABLE.replace("\n3,", "\n2,"), "more than one row for frame 2"),
        (TABLE.replace("\n0,", "\n6,"), "a row for frame 6, but frames count from 0 to 5"),
        (TABLE + TABLE, "a second header starts in line 8"),
        (TABLE.replace("sigma", "DX"), "more than one column named dx"),
        (TABLE.replace("sigma", "angle (rad)"), "'angle (rad)' may be part of the motion"),
        (TABLE.replace(".", ","), "line 2 has 9 cells under 6 names"),
        (EUROPEAN.replace("1,2500", "1.250"), "both 0,0000 in line 2 and 1.250 in line 3"),
        ("dy;dx\n0.0000;0.0000\n" + "12.345;0.1234\n" * 5, "takes points for thousands"),
        ("dy;dx\n" + "0.0000;0.0000\n" * 5 + "12.345;0.1234\n", "takes points for thousands"),
        ("dy dx\n" + "".join(f'"{row}" 0 0\n' for row in range(6)), "give every column a name"),
        ("dy\tdx\tvalid\n" + "0\t0\t0\tTRUE\n" * 6, "line 2 has 4 cells under 3 names"),
        (SAVED["rows sorted"].replace("frame", "Frame no."), "name it frame if it is"),
        (TABLE.replace("valid\n", "valid\n,µm,µm\n"), "line 2"),
        (TABLE.replace("1.2500", ""), "dy is missing in line 3"),
        (TABLE.replace("1.2500", "nan"), "dy is 'nan', which is not a number"),
        (TABLE.replace("1.2500", "01. Jan"), "'01. Jan'"),
        ("dz,dy,dx\n" + "0,0,0\n" * 6, "has no depth"),
        ("dz,dy,dx,angle\n" + "0,0,0,0\n" * 6, "no motion has both"),
        ("dy,dx,scale\n" + "0,0,0\n" * 6, "a scale of 0"),
        (FIELD.replace("3,9,9,0,0\n", ""), "do not fill its 2x2 windows"),
        (FIELD, "does not belong to frames of shape (72, 96)"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_table_that_cannot_be_trusted(apply, table, cause):
    assert cause in apply(table).refusal
    assert sorted(os.listdir()) == ["stack.npy", "table.csv"]


def test_it_gives_what_register_gave(register, apply):
    np.save("soft.npy", [ndimage.shift(frames(1, "float32")[0], shift, mode="mirror") for shift in SHIFTS])
    assert apply(register("soft.npy", "--aligned", "own.npy").out, source="soft.npy").status == 0
    np.testing.assert_allclose(
        np.load("out.npy")[:, 5:-5, 5:-5], np.load("own.npy")[:, 5:-5, 5:-5], atol=0.01
    )


@pytest.mark.parametrize("dtype", ["uint8", "int64"])
def test_labels_stay_labels(arena, dtype, backend):
    label = 7 if dtype == "uint8" else 2**60 + 1
    np.save("labels.npy", (frames() > 65).astype(dtype) * label)
    Path("table.csv").write_text(TABLE)
    flags = f"--aligned out.tif --interpolation nearest --backend {backend}"
    assert arena("apply", "table.csv", "labels.npy", *flags.split()).status == 0
    assert np.unique(tifffile.imread("out.tif")).tolist() == [0, label]


def test_the_table_tells_whether_files_hold_frames_or_depths(apply):
    for number, frame in enumerate(frames()):
        np.save(f"t{number}.npy", [frame] * 5)
    assert apply(TABLE, source="t?.npy").status == 0
    assert np.load("out.npy").shape == (6, 5, 72, 96)


def test_what_may_be_a_mistake_is_said(apply):
    assert "also the 1 that table.csv marks invalid" in apply(TABLE.replace(",1\n", ",0\n", 1)).err
    assert "also the 2 that" in apply(EUROPEAN.replace(";1\n", ";FALSCH\n", 2).replace(";1\n", ";WAHR\n")).err
    assert "a shift of 12500 px" in apply(TABLE.replace("1.2500", "12500")).err
    assert "--dtype int8 holds only" not in apply(TABLE, "--dtype", "int8").err
    np.save("bright.npy", frames() * 2)
    assert "--dtype int8 holds only -128 to 127" in apply(TABLE, "--dtype", "int8", source="bright.npy").err
    np.save("unit.npy", frames(dtype="float32") / 120)
    assert "uint8 does not rescale" in apply(TABLE, "--dtype", "uint8", source="unit.npy").err
    np.save("binary.npy", np.float32(frames() > 65))
    assert "warning" not in apply(TABLE, "--dtype", "uint8", source="binary.npy").err


def test_it_does_not_write_over_its_inputs(arena):
    Path("table.csv").write_text(TABLE)
    os.symlink("table.csv", "link.npy")
    for output in ("stack.npy", "link.npy"):
        assert "would overwrite" in arena("apply", "table.csv", "stack.npy", "--aligned", output).refusal


@pytest.mark.parametrize("coloured", [False, True])
def test_palette_pictures_gain_no_channels(arena, register, coloured):
    from PIL import Image

    levels = np.arange(255, -1, -1, dtype=np.uint8)
    palette = np.stack([levels, levels // (1 + coloured), levels], axis=1)
    Path("in").mkdir()
    for number, frame in enumerate(frames(5, "uint8")):
        image = Image.fromarray(frame)
        image.putpalette(palette.tobytes())
        image.save(f"in/{number}.png")
    flags = ["--interpolation", "nearest", "--aligned"]
    assert register("in", "--channel", 0, "-o", "shifts.csv", *flags, "first.npy").status == 0
    assert arena("apply", "shifts.csv", "in", "--backend", "host", *flags, "again.npy").status == 0
    first, again = np.load("first.npy"), np.load("again.npy")
    assert again.shape == first.shape + (3,) * coloured
    np.testing.assert_array_equal(again[..., 0] if coloured else again, first)


@pytest.mark.parametrize(
    "kinds", ["grey coloured", "coloured grey", "L grey RGB", "L LA coloured", "RGB RGBA"]
)
def test_pictures_saved_with_few_samples_gain_those_of_the_others(arena, register, kinds):
    from PIL import Image

    levels, expected = np.arange(256, dtype=np.uint8), []
    Path("in").mkdir()
    for number, frame in enumerate(frames(len(kinds := kinds.split()), "uint8")):
        image = Image.fromarray(frame)
        if kinds[number].islower():
            image.putpalette(
                np.stack([levels // (1 + (kinds[number] != "grey")), levels, levels], 1).tobytes()
            )
        else:
            image = image.convert(kinds[number])
        image.save(f"in/{number}.png")
        expected.append(image.convert("RGBA" if {"LA", "RGBA"} & set(kinds) else "RGB"))
    Path("still.csv").write_text("dy,dx\n" + "0,0\n" * len(kinds))
    flags = ["--interpolation", "nearest", "--aligned"]
    assert arena("apply", "still.csv", "in", "--backend", "host", *flags, "same.npy").status == 0
    np.testing.assert_array_equal(np.load("same.npy"), expected)
    assert register("in", "--channel", 0, "--all-planes", *flags, "moved.npy").status == 0
    assert np.load("moved.npy").shape == np.shape(expected)
