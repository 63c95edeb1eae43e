"""Records TensorFlow's value and slopes of each elementwise op, at 0, tiny, huge and tied arguments.

    elementwise.py FILE

Single precision holds these arguments too, and is checked against the same results. Where TensorFlow's
slope is not the true one, `corrected` replaces it.
"""

import itertools
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from case import Array
from tensorflow.python.framework import kernels, op_def_registry

UNARY = """Neg Abs Sign Square Sqrt Rsqrt Reciprocal Inv Exp Expm1 Log Log1p Sin Cos Tan Asin Acos Atan
    Sinh Cosh Tanh Asinh Acosh Atanh Erf Erfc Lgamma Digamma Floor Ceil Round Rint ComplexAbs Conj Real Imag
    Angle Sigmoid Relu Relu6 LeakyRelu Elu Selu Softplus Softsign IsNan IsInf IsFinite Invert"""
BINARY = """Add AddV2 Sub Mul Div RealDiv FloorDiv TruncateDiv Mod FloorMod TruncateMod Pow Maximum Minimum
    SquaredDifference DivNoNan MulNoNan Xdivy Xlogy Xlog1py Atan2 NextAfter Polygamma Complex BitwiseAnd
    BitwiseOr BitwiseXor LeftShift RightShift Equal NotEqual Less LessEqual Greater GreaterEqual ReluGrad
    Relu6Grad LeakyReluGrad EluGrad SeluGrad SoftplusGrad SoftsignGrad SigmoidGrad TanhGrad SqrtGrad
    RsqrtGrad ReciprocalGrad InvGrad"""
ARITIES = {**dict.fromkeys(UNARY.split(), 1), **dict.fromkeys(BINARY.split(), 2), "ClipByValue": 3}

# The gradient of a complex result. That of a real one is 1.
SEED = 1 + 2j
TINY, HUGE = 2.0**-40, 2.0**73


def points(op: str, dtype: str) -> list[tuple[Any, ...]]:
    arity = ARITIES[op]
    numbers: list[Any]
    if dtype.startswith("int"):
        numbers = [0, 1, -1, 3, -7, 31, 64]
    elif dtype.startswith("complex"):
        numbers = [0, 0.25 + 0.5j, -2 + 1j, TINY * (1 - 2j)] + [20 - 1j, 1 + 20j, HUGE * (1 + 2j)] * (
            arity == 1
        )
    elif arity == 1:
        numbers = [0, TINY, -TINY, 0.5, -0.5, 1, -1, 2.5, 4, 6, 20, -20, 89, -89, HUGE, -HUGE]
    elif op.endswith("Grad"):
        # Some take a cube, which must fit single precision.
        numbers = [0, TINY, 1, -1.5, 6, 2.0**36]
    else:
        numbers = [0, TINY, 1, -1.5, 6, HUGE] if arity == 2 else [0, 1, -2]
    found: list[tuple[Any, ...]] = list(itertools.product(numbers, repeat=arity))
    if op == "Polygamma":
        return [(n, x) for n in range(4) for x in [TINY, 0.5, 6, HUGE, -1.25]]
    if op == "Pow" and dtype.startswith("complex"):
        return found[1:]  # TensorFlow's is NaN for two zeros, and NumPy's 1.
    if op == "Pow" and dtype.startswith("float"):
        return [(x, y) for x, y in found if x >= 0 or y in (0, 1, 6)]
    if op == "ClipByValue":
        return [point for point in found if point[1] <= point[2]]
    if dtype.startswith("int") and ("Div" in op or "Mod" in op):
        return [point for point in found if point[1] != 0]
    if dtype.startswith("int") and op == "Pow":
        return [point for point in found if 0 <= point[1] <= 3]
    return found


def dtypes(op: str) -> Iterator[str]:
    """Those that TensorFlow has a kernel for. Few ops of reals mean anything for integers."""
    on_cpu = [k for k in kernels.get_registered_kernels_for_op(op).kernel if k.device_type == "CPU"]
    constraints = [constraint for kernel in on_cpu for constraint in kernel.constraint]
    codes = {code for c in constraints if c.name == "T" for code in c.allowed_values.list.type}
    for dtype in ["float64", "complex128", "int32"]:
        is_odd = dtype == "int32" and (
            op.endswith("Grad") or op in ("LeakyRelu", "Acos", "Inv", "Reciprocal", "RealDiv")
        )
        is_odd |= (op, dtype) == ("ClipByValue", "complex128")
        if tf.as_dtype(dtype).as_datatype_enum in codes and not is_odd:
            yield dtype


def run(op: str, operands: list[Array], seed: complex = SEED) -> tuple[Array, list[Any]]:
    """The value, and the gradient by each operand where TensorFlow defines one."""
    tensors = [tf.constant(x) for x in operands]
    names = [argument.name for argument in op_def_registry.get(op).input_arg]
    extra = {
        "Complex": {"Tout": tf.complex128},
        **dict.fromkeys(["ComplexAbs", "Real", "Imag", "Angle"], {"Tout": tf.float64}),
    }
    with tf.GradientTape() as tape:
        tape.watch([x for x in tensors if not x.dtype.is_integer])
        y = getattr(tf.raw_ops, op)(**dict(zip(names, tensors, strict=True)), **extra.get(op, {}))
    slopes = [None] * len(tensors)
    if y.dtype.is_floating or y.dtype.is_complex:
        seeds = tf.fill(y.shape, tf.constant(seed if y.dtype.is_complex else 1, y.dtype))
        try:
            slopes = tape.gradient(y, tensors, seeds, unconnected_gradients="zero")
        except LookupError:
            pass
    return y.numpy(), [None if slope is None else slope.numpy() for slope in slopes]


def corrected(op: str, operands: list[Array], slopes: list[Any]) -> list[Any]:
    x, is_complex = operands[0], np.iscomplexobj(operands[0])
    seed = SEED if is_complex else 1
    # These take their slope from the result, and it cancels in the tails.
    if op in ("Tanh", "Sigmoid"):
        scale = 1 if op == "Tanh" else 0.5
        return [np.where(abs(x.real) > 1e3, 0, seed * np.conj(scale / np.cosh(scale * x)) ** 2)]
    # These lack the conjugates that other complex ops have.
    if is_complex and op in ("MulNoNan", "Xdivy", "Xlogy", "Xlog1py"):
        slopes = [np.conj(slope) for slope in run(op, operands, SEED.conjugate())[1]]
    if is_complex and op == "SquaredDifference":
        slopes = run(op, operands, SEED.real)[1]
    # These are constant where an operand is 0, and yet TensorFlow's slope is not finite.
    if op in ("Pow", "Xlogy", "Xlog1py", "SqrtGrad"):
        are_zero = (x == 0) & (operands[1] == 0)
        flat = {"Pow": [are_zero, x == 0], "SqrtGrad": [are_zero] * 2}.get(op, [x == 0] * 2)
        return [np.where(at & ~np.isfinite(slope), 0, slope) for at, slope in zip(flat, slopes, strict=True)]
    return slopes


def text(x: Array | None) -> str | None:
    if x is None:
        return None
    parts = np.stack([x.real, x.imag], -1) if np.iscomplexobj(x) else x.astype(np.float64)
    return " ".join(f"{part:.17g}" for part in parts.flat)


def cases() -> Iterator[dict[str, Any]]:
    for op in ARITIES:
        for dtype in dtypes(op):
            operands = [np.array(column, dtype) for column in zip(*points(op, dtype), strict=True)]
            value, slopes = run(op, operands)
            yield {
                "op": op,
                "dtype": dtype,
                "operands": [text(x) for x in operands],
                "value": text(value),
                "slopes": [
                    text(x) for x in (slopes if dtype == "int32" else corrected(op, operands, slopes))
                ],
            }


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        lines = [json.dumps(case, separators=(",", ":")) + "\n" for case in cases()]
    Path(sys.argv[1]).write_text("".join(lines))
