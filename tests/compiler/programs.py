"""Seeded random programs, as source text that NumPy, eager calls and the compiler all run.

`python -m tests.compiler.programs FIRST COUNT` runs more of them than the suite does.
"""

import math
import os
import random
import re
import sys
import warnings

import numpy as np

import arena
import arena.numpy
from arena.compiler.passes import OPTIONAL
from tests.support import random_array

DTYPES = ["float32"] * 4 + ["float64", "complex64", "complex64", "int32", "int16", "bool"]
SIDES = [1, 2, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 16]
LARGE_SIDES = [32, 48, 64, 75, 128, 130, 140]
SKIPS = ["", *OPTIONAL]


class Writer:
    """Each statement is tried on NumPy as it is written, and kept if its numbers stay moderate.

    No choice depends on a rounded value, so rounding cannot change which branch an element takes.
    """

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.seed, self.lines = seed, []
        shape = [rng.choice(SIDES) for _ in range(rng.choice([1, 2, 2, 2, 3, 3]))]
        if rng.random() < 0.15:
            shape[-2:] = [rng.choice(LARGE_SIDES) for _ in shape[-2:]]
        self.bases = [(tuple(shape), rng.choice(DTYPES[:7])), (tuple(shape), rng.choice(DTYPES))]
        self.bases.append((tuple(shape[rng.randrange(len(shape)) :]), rng.choice(DTYPES)))
        # The arguments are views of the bases, and may overlap.
        self.views = ["b0", "b1", "b2"]
        if rng.random() < 0.3:
            self.views[1] = rng.choice(
                ["b0[...]", "b0[::-1]", "b0[1:]", "b1[..., ::2]", "b1.T", "b1[..., 1:]"]
            )
        self.replay()
        for _ in range(rng.randint(2, 14)):
            self.attempt(rng.choice(self.KINDS))
        self.repeats = rng.random() < 0.4
        text = " ".join(self.lines)
        unused = [name for name in self.names[3:] if len(re.findall(rf"\b{name}\b", text)) == 1]
        if self.repeats:
            returned = [self.successor(name) for name in ("a0", "a1")[: rng.randint(1, 2)]]
            for name in unused if rng.random() < 0.7 else ():
                size = self.scope[name].size
                weighted = f"xp.real({name}.ravel() * (xp.arange({size}) % 7 / {max(size, 1) ** 0.5 * 8}))"
                returned[0] += f" + {weighted}.sum().astype(a0.dtype)"
        else:
            returned = [*unused, *rng.sample(self.names, rng.randint(1, 2))]
        body = [*self.lines, f"return {', '.join(returned)},"]
        self.source = "def program(a0, a1, a2, step):\n" + "".join(f"    {line}\n" for line in body)

    def arguments(self, convert):
        bases = {
            f"b{number}": convert(random_array(shape, dtype, self.seed + number))
            for number, (shape, dtype) in enumerate(self.bases)
        }
        return list(bases.values()), [*(eval(view, {}, bases) for view in self.views), 0.75]

    def function(self, xp):
        scope = {"xp": xp, "np": np}
        exec(self.source, scope)
        return scope["program"]

    def replay(self):
        self.scope = dict(zip(("a0", "a1", "a2", "step"), self.arguments(np.array)[1], strict=True))
        for line in self.lines:
            exec(line, {"xp": np, "np": np}, self.scope)

    @property
    def names(self):
        return [name for name in self.scope if name != "step"]

    def attempt(self, kind):
        name = self.pick()
        try:
            with warnings.catch_warnings(action="error"):
                line = kind(self, name, self.scope[name])
                line = line[1:] if line.startswith("!") else f"v{len(self.lines)} = xp.asarray({line})"
                exec(line, {"xp": np, "np": np}, self.scope)
            values = [self.scope[each] for each in self.names]
            if all(
                each.size < 70_000 and np.abs(each.astype("c16")).max(initial=0) < 3000 for each in values
            ):
                self.lines.append(line)
                return
        except (ValueError, TypeError, IndexError, OverflowError, Warning):
            pass
        self.replay()

    def pick(self, fitting=None):
        def fits(name):
            shape = self.scope[name].shape
            sides = zip(shape[::-1], fitting[::-1], strict=False)
            return len(shape) <= len(fitting) and all(ours in (1, theirs) for ours, theirs in sides)

        names = [name for name in self.names if fitting is None or fits(name)] or ["step"]
        return self.rng.choice(names[-3:] if self.rng.random() < 0.6 else names)

    def successor(self, name):
        old = self.scope[name]
        other = self.pick(old.shape)
        if old.dtype.kind not in "fc" or other == "step":
            return self.rng.choice([name, f"xp.flip({name})"])
        if other != name and (self.scope[other].shape, self.scope[other].dtype) == (old.shape, old.dtype):
            return other
        return f"({name} * 0.5 + xp.real({other} * 0.125)).astype('{old.dtype}')"

    def slices(self, shape):
        def one(side):
            start = self.rng.randint(0, max(side - 1, 0))
            return self.rng.choice(
                [":", ":", "1:", ":-1", "1:-1", "::2", "::-1", f"{start}", f"{start}:{start + 2}", "-2::-3"]
            )

        return ", ".join([*map(one, shape), "..."])

    def axes(self, x):
        return tuple(sorted(self.rng.sample(range(x.ndim), self.rng.randint(1, x.ndim))))

    def mask(self, shape):
        return f"(xp.arange({math.prod(shape)}).reshape({shape}) % {self.rng.randint(2, 5)} == 1)"

    # Each kind gives an expression, or after "!" a statement.

    def unary(self, name, x):
        forms = [
            "-{}",
            "abs({})",
            "xp.sqrt(abs({}) + 1)",
            "{} * step",
            "{} / 3",
            "{} + 2",
            "xp.conj({} * 1.0)",
        ]
        forms += [
            "xp.sin(abs({}) / 16)",
            "{}.copy()",
            "{} * 1j",
            "xp.real({})",
            "({} / 4) ** 2",
            "{}.imag.copy()",
        ]
        forms += ["{} * (1 - step**2)", "xp.clip(xp.real({} * 1.0), -2, 3)", "{} * np.float32(0.5)"]
        return self.rng.choice(forms).format(name)

    def binary(self, name, x):
        forms = ["{} + {}", "{} - {}", "{} * {} / 8", "{} / (abs({}) + 1.0)", "xp.maximum(abs({}), abs({}))"]
        forms += [f"xp.where({self.mask(x.shape[-1:])}, {{}}, {{}})", "{1} - {0}"]
        return self.rng.choice(forms).format(name, self.pick(x.shape if self.rng.random() < 0.9 else None))

    def view(self, name, x):
        order = tuple(self.rng.sample(range(x.ndim), x.ndim))
        forms = [f"[{self.slices(x.shape)}]"] * 4 + [f".transpose({order})", "[None]", "[..., None]", ".T"]
        # Whether a reshape copies depends on strides, in which NumPy's own results differ.
        forms += [f".copy().reshape({shape})" for shape in ("-1", "2, -1", "-1, 4", x.shape[::-1])]
        if x.dtype == np.complex64 and x.ndim:
            forms += [".copy().view('float32')"] * 2
        return name + self.rng.choice(forms)

    def move(self, name, x):
        axis, shift = self.rng.randrange(x.ndim), self.rng.randint(-5, 5)
        mode = self.rng.choice(["constant", "constant", "edge", "reflect", "wrap"])
        return self.rng.choice(
            [
                f"xp.roll({name}, {shift}, {axis})",
                f"xp.roll({name}, 1, {axis}) - {name}",
                f"xp.roll({name}, {shift})",
                f"xp.fft.fftshift({name})",
                f"xp.pad({name}, ({abs(shift)}, 1), '{mode}')",
                f"xp.concatenate([{name}, {name} * 2], {axis})",
                f"xp.stack([{name}, -{name}, {name} + 1], {axis})",
                f"xp.diff({name}, axis={axis}).copy()",
                f"xp.zeros_like({name})",
                f"xp.tile({name}, 2)",
            ]
        )

    def reduction(self, name, x):
        options = f"axis={self.axes(x)}, keepdims={self.rng.random() < 0.5}"
        return self.rng.choice(
            [
                f"{name}.mean({options})",
                f"xp.sum({name} / 64, {options})",
                f"abs({name}).max({options})",
                f"xp.real({name}).min({options})",
                f"{name}.std({options})",
                f"{name} - {name}.mean()",
                f"{name} / (abs({name}).max() + 1) + abs({name}).min()",
                f"xp.cumsum({name} / 16, {self.rng.randrange(x.ndim)})",
                f"xp.sort(abs({name}), {self.rng.randrange(x.ndim)})",
            ]
        )

    def gather(self, name, x):
        axis = self.rng.randrange(x.ndim)
        side, before = x.shape[axis], ":, " * axis
        index = self.rng.choice(
            [
                f"xp.arange({side + 2}) * 3 % {side} - {side // 2}",
                f"np.array([[0, -1], [{side // 2}, 0]])",
                f"xp.arange({side})[::-1]",
            ]
        )
        value = self.rng.choice(["1", self.pick(())])
        return self.rng.choice(
            [
                f"{name}[{before}{index}]",
                f"{name}[{before}{index}]",
                f"!{name}[{before}{index}] = {self.storable(x, value)}",
                f"!xp.add.at({name}, ({'slice(None), ' * axis}{index},), {self.storable(x, value)})",
            ]
        )

    def transform(self, name, x):
        axes, norm = self.axes(x), self.rng.choice(["ortho", "ortho", "backward", "forward"])
        sides = tuple(x.shape[axis] + self.rng.choice([0, 0, 0, 1, 3]) for axis in axes)
        options = f"s={sides}, axes={axes}, norm='{norm}'"
        forms = [f"xp.fft.{kind}({name}, {options})" for kind in ("fftn", "ifftn", "rfftn", "irfftn")]
        forms.append(f"xp.fft.ifftn(xp.fft.fftn({name}, {options}) * step, {options})")
        forms.append(f"xp.fft.irfftn(xp.fft.rfftn({name}, {options}) * (1 + 1j), {options})")
        whole = self.rng.choice(forms)
        crop = ", ".join(self.rng.choice([":", "1:", ":-1", ":2", "1:-1", "0"]) for _ in x.shape)
        return self.rng.choice(
            [
                whole,
                whole,
                f"xp.fft.fftshift({whole})",
                f"{whole}[{crop}] * 2",
                f"xp.roll({whole}, 1, 0)[{crop}].sum()",
            ]
        )

    def storable(self, x, name):
        kind = np.asarray(self.scope.get(name, 1)).dtype.kind
        if x.dtype.kind in "bi":
            return "True"
        return f"xp.real({name})" if kind == "c" and x.dtype.kind != "c" else name

    def assignment(self, name, x):
        part = f"{name}[{self.slices(x.shape)}]" if self.rng.random() < 0.7 else f"{name}[...]"
        if x.dtype.kind == "c" and self.rng.random() < 0.3:
            part = f"xp.imag({part})[...]"
        target = eval(part, {"xp": np}, self.scope)
        value = self.storable(target, self.pick(target.shape))
        forms = [f"{part} = {value}", f"{part} += {value}", f"{part} = xp.flip({part}).copy()"]
        forms += [f"{name}[{self.mask(x.shape)}] = True", f"xp.add({part}, {value}, out={part})"]
        if x.dtype.kind in "fc":
            forms += [f"{part} *= step", f"{part} = {part} * 0.5 + 1", f"{name}[1:] += {name}[:-1]"]
        return "!" + self.rng.choice(forms)

    KINDS = (
        unary,
        unary,
        binary,
        binary,
        binary,
        view,
        view,
        move,
        move,
        reduction,
        gather,
        transform,
        transform,
    )
    KINDS += (assignment,) * 3


def _outcome(writer, run, convert):
    bases, arguments = writer.arguments(convert)
    return [arena.numpy.asnumpy(each) for each in (*run(arguments), *bases)]


def _looped(function, rounds):
    def run(arguments):
        for _ in range(rounds):
            given, results = arguments, function(*arguments)
            # A compiled function's results are new arrays, unless they are the arguments that they replace.
            kept = [new if new is old else new.copy() for new, old in zip(results, given, strict=False)]
            arguments = [*kept, *given[len(kept) :]]
        return results

    return run


def check(seed, pool, skips=SKIPS):
    """NumPy's results and changes to the arguments, from eager calls, and compiled with each pass off."""
    writer = Writer(seed)
    rounds = 2 + seed % 4 if writer.repeats else 1
    with np.errstate(all="ignore"):
        expected = _outcome(writer, _looped(writer.function(np), rounds), np.array)
    scale = max(
        1.0,
        *(
            np.abs(each.astype("c16")).max(initial=0)
            for each in (*expected, *map(np.asarray, writer.scope.values()))
        ),
    )
    if not scale < 1e5:
        return writer
    with pool.scope():
        found = {"eager": _outcome(writer, _looped(writer.function(arena.numpy), rounds), pool.asarray)}
    for skipped in skips:
        fast = arena.compile(writer.function(arena.numpy)).using(arena=pool)
        run = (lambda given, fast=fast: fast.repeat(rounds, *given)) if writer.repeats else _looped(fast, 1)
        os.environ["ARENA_COMPILE_SKIP"] = skipped
        try:
            found[f"compiled without {skipped!r}"] = _outcome(
                writer, run, pool.asarray if seed % 5 else np.array
            )
        except Exception as error:
            error.add_note(
                f"seed {seed}, without {skipped!r}, on {writer.bases} {writer.views}\n{writer.source}"
            )
            raise
        finally:
            del os.environ["ARENA_COMPILE_SKIP"]
    for how, outcome in found.items():
        story = f"seed {seed}, {how}, {rounds} round(s) on {writer.bases} {writer.views}\n{writer.source}"
        for ours, theirs in zip(outcome, expected, strict=True):
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), story
            allowed = 2e-5 * scale * rounds if theirs.dtype.kind in "fc" else 0
            np.testing.assert_allclose(ours.astype("c16"), theirs.astype("c16"), 0, allowed, err_msg=story)
    return writer


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    failures = 0
    with arena.Arena("512 MiB") as shared:
        for number in range(first, first + count):
            try:
                check(number, shared)
            except Exception as failure:
                failures += 1
                print(repr(failure)[:300], *getattr(failure, "__notes__", [str(failure)[:1500]]), sep="\n")
    print(f"{count} programs on {shared.backend}, {failures} failed")
    sys.exit(bool(failures))
