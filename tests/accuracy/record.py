"""Prints tests/data/special_values.jsonl: what NumPy and SciPy make of NaN, infinities and signed zeros.

The formulas are read from formulas.rs, where each is written so that it is also Python.
"""

import itertools
import json
import math
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

Array = NDArray[Any]
Function = Callable[..., Any]

nan, inf = math.nan, math.inf
FLOATS: dict[str, Any] = {"f32": np.float32, "f64": np.float64}
COMPLEXES: dict[str, Any] = {"c32": np.complex64, "c64": np.complex128}
TYPES: dict[str, Any] = {**FLOATS, **COMPLEXES, "i32": np.int32, "i64": np.int64, "bool": np.bool_}


def log_softmax(x: Array) -> Array:
    """The usual formula, but a row of nothing but `-inf` stays that."""
    shifted = x - x.max(-1, keepdims=True)
    result: Array = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    return np.where((x == -inf).all(-1, keepdims=True), -inf, result)


def expm1(x: Array) -> Array:
    """NumPy multiplies an infinite part by 0, where the array API standard asks for what `exp` gives."""
    return np.where(np.isfinite(x), np.expm1(x), np.exp(x) - 1)


def lgamma(x: Array) -> Array:
    """C's, which unlike SciPy's is `inf` at `-inf`, and finite at the least subnormal number."""
    wide = x.astype(np.float64)
    return np.where(abs(wide) < 1e-300, -np.log(abs(wide)), special.gammaln(np.where(x == -inf, inf, wide)))


UNARY: dict[str, Function] = {
    "neg": np.negative,
    "abs": np.abs,
    "conj": np.conj,
    "re": np.real,
    "im": np.imag,
    **{name: getattr(np, name) for name in ["sqrt", "exp", "log", "sin", "cos", "tanh"]},
    **{name: getattr(np, name) for name in ["tan", "asin", "acos", "atan", "sinh", "cosh"]},
    **{name: getattr(np, name) for name in ["asinh", "acosh", "atanh", "log1p", "log2", "log10"]},
    **{name: getattr(np, name) for name in ["round", "sign", "isnan", "isinf", "isfinite"]},
    "expm1": expm1,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
}
REAL_UNARY: dict[str, Function] = {
    "erf": lambda x: np.vectorize(math.erf)(x).astype(x.dtype),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "relu": lambda x: np.maximum(x, 0),
    **{name: getattr(np, name) for name in ["floor", "ceil", "trunc", "signbit"]},
    "erfc": special.erfc,
    "digamma": special.digamma,
    "softplus": lambda x: np.logaddexp(x, 0),
}
BINARY: dict[str, Function] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "pow": np.power,
    "equal": np.equal,
    "not_equal": np.not_equal,
}
REAL_BINARY: dict[str, Function] = {
    "rem": np.fmod,
    "complex": lambda x, y: np.vectorize(complex)(x, y).astype(np.result_type(x, np.complex64)),
    **{name: getattr(np, name) for name in ["maximum", "minimum", "floor_divide", "remainder"]},
    **{name: getattr(np, name) for name in ["atan2", "hypot", "logaddexp", "copysign", "nextafter"]},
    **{name: getattr(np, name) for name in ["less", "less_equal", "greater", "greater_equal"]},
}
REDUCERS: dict[str, Function] = {
    **{name: getattr(np, name) for name in ["sum", "prod", "mean", "max", "min", "argmax", "argmin"]},
    "logsumexp": np.logaddexp.reduce,
}
ALONG: dict[str, Function] = {
    "cumsum": lambda x: np.cumsum(x, -1),
    "log_softmax": log_softmax,
    "softmax": lambda x: np.exp(log_softmax(x)),
}


def words(x: Array) -> list[str]:
    """The elements in C order, with two words for a complex one."""
    parts = np.stack([x.real, x.imag], -1) if np.iscomplexobj(x) else x
    return [str(int(n) if isinstance(n, np.bool_) else n).removesuffix(".0") for n in parts.flat]


def encode(x: Array, is_unsigned: Any = False) -> dict[str, Any]:
    """A zero or an infinity starts with `?` where `is_unsigned` says that it may have either sign."""
    unsigned = np.broadcast_to(is_unsigned, x.shape).repeat(1 + np.iscomplexobj(x))
    text = [
        "?" + word.lstrip("-") if is_open and word.lstrip("-") in ("0", "inf") else word
        for word, is_open in zip(words(x), unsigned, strict=True)
    ]
    dtype = next(name for name, dtype in TYPES.items() if x.dtype == dtype)
    return {"dtype": dtype, "shape": x.shape, "values": " ".join(text)}


def record(group: str, name: str, operands: list[Array], result: Any, is_unsigned: Any = False) -> None:
    case = {"group": group, "name": name, "operands": [encode(x) for x in operands]}
    print(json.dumps(case | {"result": encode(np.asarray(result), is_unsigned)}, separators=(",", ":")))


def reals(dtype: Any) -> Array:
    most, least = np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal
    return np.array([nan, inf, -inf, 0, -0.0, 1, -1, 0.5, 2, -3, -2.5, most, -most, least], dtype)


def complexes(dtype: Any, parts: list[float]) -> Array:
    return np.array([complex(re, im) for re in parts for im in parts], dtype)


def rows(dtype: Any, values: list[Any], length: int) -> Array:
    return np.array(list(itertools.product(values, repeat=length)), dtype)


def functions() -> None:
    for dtype in FLOATS.values():
        x = reals(dtype)
        for name, function in (UNARY | REAL_UNARY).items():
            # Which of two zeros is the greater depends on the processor.
            record("function", name, [x], function(x), name == "relu" and np.signbit(x) & (x == 0))
        for name, function in (BINARY | REAL_BINARY).items():
            a, b = x[:, None], x
            is_tie = name.endswith("imum") and (a == b) & (np.signbit(a) != np.signbit(b))
            record("function", name, [a, b], function(a, b), is_tie)
        # `lgamma` has a root near -2.5, beside which only its absolute error is small.
        record("function", "lgamma", [x[x != -2.5]], lgamma(x[x != -2.5]).astype(dtype))
        a, b = np.array([[1], [2], [3]], dtype), np.array([nan, inf, 0, -0.0, 1, -1, 0.5, -3, -2.25], dtype)
        record("function", "polygamma", [a, b], special.polygamma(a, b).astype(dtype), b == inf)
        a, b, c = rows(dtype, [nan, inf, -inf, 1], 3).T
        record("function", "clamp", [a, b, c], np.clip(a, b, c))
        record("function", "select", [a > 0, b, -c], np.where(a > 0, b, -c))
    for dtype in COMPLEXES.values():
        z = complexes(dtype, [nan, inf, -inf, 0, -0.0, 1, -2])
        for name, function in UNARY.items():
            record("function", name, [z], function(z), is_unspecified(name, z))
        z = complexes(dtype, [nan, inf, 0, -0.0, -2])
        for name, function in BINARY.items():
            result = function(z[:, None], z)
            # A power of 0 may come from `exp` of an infinite angle.
            is_open = name == "pow" and (result == 0) & ~(np.isfinite(z[:, None]) & np.isfinite(z))
            record("function", name, [z[:, None], z], result, is_open)
        # NumPy's own signs for a power of 0 depend on whether the exponent is a plain number.
        exponents = np.array([1, 2, 3, 4, 5, -1, 0.5, 1.5], dtype)
        record("function", "pow", [z[:, None], exponents], np.power(z[:, None], exponents), z[:, None] == 0)


def integer_functions() -> None:
    for dtype in [np.int32, np.int64]:
        # The tests hold each number in an `f64`.
        x = np.array([-(2**31), -7, -6, -1, 0, 1, 6, 7, 2**31 - 1], dtype)
        for name in ["sign", "round", "ceil", "trunc", "isnan", "isinf", "isfinite", "bitwise_invert"]:
            record("function", name, [x], getattr(np, name)(x))
        for name in ["floor_divide", "remainder", "bitwise_and", "bitwise_or", "bitwise_xor"]:
            record("function", name, [x[:, None], x[x != 0]], getattr(np, name)(x[:, None], x[x != 0]))
        counts = np.array([-1, 0, 1, 5, 31, 32, 63, 64, 1000], dtype)
        for name in ["bitwise_left_shift", "bitwise_right_shift"]:
            record("function", name, [x[:, None], counts], getattr(np, name)(x[:, None], counts))
    x = np.array([False, True])
    record("function", "bitwise_invert", [x], ~x)
    for name in ["logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor"]:
        record("function", name, [x[:, None], x], getattr(np, name)(x[:, None], x))


def is_unspecified(name: str, z: Array) -> Any:
    """Where Annex G of the C standard leaves a sign of the result open."""
    is_open = {
        "sqrt": np.isnan(z.imag),
        "exp": ~np.isfinite(z.imag),
        "tanh": ~np.isfinite(z.imag),
        "sin": ~np.isfinite(z.real),
        "cos": ~np.isfinite(z.real) | np.isnan(z.imag),
        "expm1": ~np.isfinite(z.imag),
        "tan": ~np.isfinite(z.real),
        "sinh": ~np.isfinite(z.imag),
        "cosh": ~np.isfinite(z.imag) | np.isnan(z.real),
        **dict.fromkeys(["asin", "acos", "atan", "asinh", "acosh", "atanh"], np.isnan(z)),
    }
    return is_open.get(name, False)


def casts() -> None:
    sources = [reals(dtype) for dtype in FLOATS.values()]
    sources += [complexes(dtype, [nan, -inf, 0, -0.0, 1]) for dtype in COMPLEXES.values()]
    for x in sources:
        for name, dtype in TYPES.items():
            if name in ("i32", "i64") and not np.iscomplexobj(x):
                # NumPy leaves the others undefined.
                record("cast", name, [x[abs(x) < 100]], x[abs(x) < 100].astype(dtype))
            elif name not in ("i32", "i64", *FLOATS) or not np.iscomplexobj(x):
                record("cast", name, [x], x.astype(dtype))


def reducers() -> None:
    for dtype in FLOATS.values():
        x = rows(dtype, [nan, inf, -inf, 0, -0.0, -1], 3)
        has_both_zeros = ((x == 0) & np.signbit(x)).any(-1) & ((x == 0) & ~np.signbit(x)).any(-1)
        for name, reducer in REDUCERS.items():
            is_tie = name in ("max", "min") and has_both_zeros
            record("reducer", name, [x], reducer(x, axis=-1), is_tie)
            record("long reducer", name, [x], reducer(x.repeat(37, -1), axis=-1), is_tie)
            if not name.endswith(("max", "min")):
                record("reducer", name, [x[:2, :0]], reducer(x[:2, :0], axis=-1))
        for name, function in ALONG.items():
            record("reducer", name, [x], function(x))
    for dtype in COMPLEXES.values():
        z = rows(dtype, list(complexes(dtype, [nan, inf, -0.0, -2])), 2)
        record("reducer", "sum", [z], z.sum(-1))
        record("reducer", "cumsum", [z], z.cumsum(-1))


def products() -> None:
    for dtype in FLOATS.values():
        x = rows(dtype, [nan, inf, -inf, 0, -2], 2)
        for equation in ["ik,jk->ij", "ik,ik->i"]:
            record("einsum", equation, [x, x], np.einsum(equation, x, x))
        record("einsum", "ik,jk->ij", [x[:2, :0], x[:3, :0]], np.zeros((2, 3), dtype))
        record("einsum", "k,ij->ij", [x[:0, 0], x], np.einsum("k,ij->ij", x[:0, 0], x))
        record("einsum", "ii->i", [x[:2]], np.einsum("ii->i", x[:2]))
        record("einsum", "ii->", [x[-2:, ::-1]], np.einsum("ii->", x[-2:, ::-1]))


def formulas() -> None:
    source = (Path(__file__).parent / "formulas.rs").read_text(encoding="utf-8")
    names = {"clamp": np.clip, "nan": nan, "inf": inf, "select": np.where}
    for formula in re.findall(r"^ +\[(.*\bx\b.*)\]$", source, re.MULTILINE):
        python = re.sub(r"if (.*) \{ (.*) \} else \{ (.*) \}", r"select(\1, \2, \3)", formula)
        for dtype in FLOATS.values():
            y = reals(dtype)
            operands = [y[:, None], y] if re.search(r"\by\b", formula) else [y]
            scope = UNARY | REAL_UNARY | REAL_BINARY | names | {"x": operands[0], "y": y}
            # With a plain number for the exponent, NumPy takes a square root for a power of 0.5.
            scope["pow"] = lambda a, b: np.power(a, np.full(np.broadcast(a, b).shape, b, a.dtype))
            record("formula", formula.replace(" ", ""), operands, eval(python.replace("!(", "~("), scope))


with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
    functions()
    integer_functions()
    casts()
    reducers()
    products()
    formulas()
