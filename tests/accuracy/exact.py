"""Prints tests/data/exact_values.jsonl: values and derivatives of the functions, from mpmath."""

import json
import math
import random
import sys
from collections.abc import Callable, Iterable
from typing import Any

import mpmath as mp
import numpy as np

Function = Callable[..., Any]
Point = tuple[Any, ...]

# Of each function. An argument asks for more, to try the bounds harder.
RANDOM_POINTS = int(sys.argv[1]) if sys.argv[1:] else 48
ORDERS = 5


def lgamma(x: Any) -> Any:
    return mp.loggamma(x).real


def erfc(x: Any) -> Any:
    """From 40 on, it and its derivatives are lost in any float."""
    return mp.erfc(x) if abs(x) < 40 else 1 - mp.sign(x)


def exp(x: Any) -> Any:
    """The exponents of mpmath's own would grow without bound."""
    return mp.exp(x) if abs(mp.re(x)) < 1e4 else mp.exp(mp.mpc(mp.sign(mp.re(x)) * 1e4, mp.im(x)))


def softplus(x: Any) -> Any:
    return max(x, 0) + mp.log1p(exp(-abs(x)).real)


def polygamma(n: Any, x: Any) -> Any:
    return mp.polygamma(int(n), x)


FUNCTIONS: dict[str, Function] = {
    **{name: getattr(mp, name) for name in "sqrt exp expm1 log log1p log10 sin cos tan asin acos".split()},
    **{name: getattr(mp, name) for name in "atan sinh cosh asinh acosh atanh digamma atan2 hypot".split()},
    "log2": lambda x: mp.log(x, 2),
    "tanh": lambda x: 1 - 2 / (exp(2 * x) + 1),
    "sigmoid": lambda x: 1 / (1 + exp(-x)),
    "erf": lambda x: 1 - erfc(x),
    "erfc": erfc,
    "lgamma": lgamma,
    "polygamma": polygamma,
    "softplus": softplus,
    "logaddexp": lambda x, y: y + softplus(x - y),
    "sign": lambda x: x / abs(x),
    "reciprocal": lambda x: 1 / x,
    "pow": lambda x, y: x ** int(y),
}
TRIGONOMETRIC = "tan asin acos atan sinh cosh asinh acosh atanh log2 log10".split()
generator = random.Random(1)


def single(x: Any) -> Any:
    """The nearest number that both precisions hold."""
    return complex(np.complex64(x)) if isinstance(x, complex) else float(np.float32(x))


def sizes(low: float, high: float) -> Callable[[], float]:
    """Draws numbers of either sign, whose logarithms are uniform between these powers of 10."""
    return lambda: generator.choice([-1, 1]) * 10 ** generator.uniform(low, high)


def near_one() -> float:
    return generator.choice([-1, 1]) * (1 + sizes(-7, 0)())


def parts(z: Any) -> list[float]:
    return [float(mp.re(z)), float(mp.im(z))]


def write(group: str, name: str, rows: Iterable[list[float]], **fields: Any) -> None:
    texts = [" ".join(repr(number).removesuffix(".0") for number in row) for row in rows]
    print(json.dumps({"group": group, "name": name, **fields, "rows": texts}, separators=(",", ":")))


def size_of(name: str, point: Point, value: Any) -> Any:
    """The number in whose last place the error is counted. Next to a root, that is not the result."""
    x = point[-1]
    if name == "logaddexp":
        return max(abs(value), abs(max(point)), abs(min(point) * exp(min(point) - max(point))))
    if name in ("lgamma", "digamma") and x < 0:
        return max(abs(value), abs(FUNCTIONS[name](1 - x)), 1)
    if name == "polygamma" and x < 0:
        return max(abs(value), abs(polygamma(point[0], abs(x - mp.nint(x)))))
    return abs(value)


def values(name: str, points: Iterable[Point], is_complex: bool = False) -> None:
    """A row has the operands, then the result rounded and what is left of it, then the size."""
    rows = []
    for number, point in enumerate(points):
        point = tuple(mp.mpmathify(single(x) if number % 2 and 1e-38 < abs(x) < 1e38 else x) for x in point)
        if is_complex and 0 in parts(point[0]):
            continue  # mpmath has no signed zero to pick the side of a cut.
        try:
            value = FUNCTIONS[name](*point)
        except ValueError:
            continue  # A pole.
        if (is_complex or mp.im(value) == 0) and abs(value) < 1e308:
            rounded = parts(value)
            rest = [float(f"{part:.2e}") for part in parts(value - mp.mpc(*rounded))]
            size = float(f"{float(size_of(name, point, value)):.6e}")
            rows.append([part for x in point for part in parts(x)] + rounded + rest + [size])
    write("value", name, rows, complex=is_complex)


def all_values() -> None:
    mp.mp.dps = 700
    draws = [sizes(-1, 1), sizes(-1, 1), sizes(-8, 2.8), sizes(-320, 308), near_one]

    def points(arity: int, count: int = RANDOM_POINTS) -> list[Point]:
        return [tuple(generator.choice(draws)() for _ in range(arity)) for _ in range(count)]

    for name in [*TRIGONOMETRIC, "expm1", "log1p", "sign"]:
        # Past this an exponential has overflowed, or is lost.
        limit = 800 if name in ("tan", "sinh", "cosh", "expm1") else math.inf
        if name in TRIGONOMETRIC:
            values(name, [point for point in points(1, 2 * RANDOM_POINTS) if abs(point[0]) < limit])
        values(name, [(complex(*z),) for z in points(2) if max(map(abs, z)) < limit], True)
    for name in ["atan2", "hypot", "logaddexp"]:
        values(name, points(2, 2 * RANDOM_POINTS))
    mp.mp.dps = 60
    gamma_points = [point for point in points(1, 4 * RANDOM_POINTS) if point[0] > -1000]
    for name in ["lgamma", "digamma"]:
        values(name, [*gamma_points, (1.4616321449683622,), (1.4616,), (-2.457,), (-0.504,)])
    values("polygamma", [(generator.choice([1, 1, 2, 3, 4, 7, 10]), x) for (x,) in gamma_points])


def slopes(name: str, points: Iterable[Point], operand: int = 0, pole: float = math.inf) -> None:
    """A row has the operands, and then the derivatives by one of them from the first order on."""
    rows = []
    for point in points:
        point = tuple(mp.mpmathify(single(x) if 1e-38 < abs(x) < 1e38 else x) for x in point)
        step = mp.mpf(1e-25) * min(1, abs(point[operand] - pole) or 1e-150)

        places = [point[operand] + k * step for k in range(-ORDERS, ORDERS + 1)]
        near = [FUNCTIONS[name](*point[:operand], x, *point[operand + 1 :]) for x in places]
        found = []
        for _ in range(ORDERS):
            near = [(above - below) / (2 * step) for below, above in zip(near, near[2:], strict=False)]
            found.append(near[len(near) // 2])
        rows.append([part for x in [*point, *found] for part in parts(x)])
    write("slope", name, rows, operand=operand, complex=isinstance(point[0], mp.mpc))


def all_slopes() -> None:
    mp.mp.dps = 520
    tiny, middle, huge = [1e-300, 1e-30, 1e-12], [0.25, 0.875], [1.5, 5, 20, 1e10, 1e22, 1e37, 1e300]

    def signed(numbers: list[float]) -> list[Point]:
        return [(0,), *((sign * x,) for x in numbers for sign in [1, -1])]

    for name in ["atan", "asinh", "tanh", "sigmoid", "softplus", "erf", "erfc"]:
        slopes(name, signed(tiny + middle + huge))
    for name in ["exp", "expm1", "sin", "cos", "tan", "sinh", "cosh"]:
        slopes(name, signed(tiny + middle + [20, 80, 700]))
    for name in ["asin", "acos", "atanh"]:
        slopes(name, signed(tiny + middle + [0.9999]))
    slopes("acosh", [(x,) for x in [1.0001, *huge]])
    slopes("log1p", signed(tiny + middle) + [(x,) for x in [-0.9999, *huge]])
    for name in ["sqrt", "log", "log2", "log10", "reciprocal"]:
        slopes(name, [(x,) for x in tiny + middle + huge], pole=0)
    for name in ["lgamma", "digamma"]:
        slopes(name, [(x,) for x in [1e-30, 1e-12, -0.25, -7.875, *middle, *huge]], pole=0)
    slopes("pow", [(x, y) for y in range(4) for (x,) in signed(tiny + middle + [1e10])], pole=0)
    pairs = [(0, 1), (1, 1), (3, -4), (1e-30, 2), (1e30, 2e30), (1e-5, -3e-5), (1e300, 1e300), (-30, 1)]
    for name in ["atan2", "hypot", "logaddexp"]:
        slopes(name, pairs)
        slopes(name, pairs, operand=1)
    near: list[Point] = [(0j,), (1e-12 + 2e-12j,), (0.5 - 0.25j,), (-2 + 3j,), (-30 - 0.5j,), (0.5 + 30j,)]
    for name in ["exp", "expm1", "sinh", "cosh", "tan", "tanh"]:
        slopes(name, near + [(200 + 200j,)] * name.startswith("tan"))
    for name in ["log1p", "asin", "acos", "atan", "asinh", "atanh", "acosh"]:
        # 0 is on the cut of `acosh`.
        slopes(name, near[name == "acosh" :] + [(-1e22 + 3e22j,), (1e300 - 2e300j,)])


all_values()
all_slopes()
