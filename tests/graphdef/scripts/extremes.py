"""The ops that are not elementwise, and their slopes, at zero, tiny, huge and tied arguments.

Each graph takes `x` and `w`. An op's result is called `NAME.value`, a weighted sum of it `NAME.loss`, and
TensorFlow's gradients of that `NAME.by.x` and `NAME.by.w`. The stored graph lacks the gradients,
which `cargo test` takes itself.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from case import Array, Case, Run, placeholder, tf1

EXTREMES: list[Callable[[Case], None]] = []

Ops = dict[str, Any]
raw, nn = tf.raw_ops, tf.nn


def arguments(case: Case, dtype: str) -> list[tuple[Array, Array]]:
    """Pairs of an `x` and a `w`. Squares underflow for one `x`, and overflow for none."""
    tiny, huge = {"float32": (2.0**-50, 2.0**50), "float64": (2.0**-400, 2.0**400)}[dtype]
    x, w = (case.data(3, 4, dtype=dtype) for _ in range(2))
    ties = np.array([[1, 2, 2, -1], [2, 0, 2, 0], [-1, -1, -1, -1]], dtype)
    scaled = [(x * scale, w) for scale in [0, tiny * tiny, tiny, huge]]
    return [*scaled, (x + 2.0**20, w), (ties, np.ones_like(w))]


def family(*dtypes: str) -> Callable[[Callable[[Any, Any], Ops]], None]:
    """Makes a graph of the ops for each element type."""

    def register(ops: Callable[[Any, Any], Ops]) -> None:
        for dtype in dtypes:

            def define(case: Case, dtype: str = dtype) -> None:
                inputs = {name: placeholder(name, [3, 4], dtype) for name in "xw"}
                with tf.name_scope("ops"):
                    results = ops(inputs["x"], inputs["w"])
                for name, y in results.items():
                    case.show(tf.identity(y, f"{name}.value"))
                    if y.dtype.is_floating:
                        show_slopes(case, name, y, inputs)
                for x, w in arguments(case, dtype):
                    case.run(x=x, w=w)

            define.__name__ = f"{ops.__name__}_{dtype}"
            EXTREMES.append(define)

    return register


def show_slopes(case: Case, name: str, y: Any, inputs: dict[str, Any]) -> None:
    # A plain sum would hide where a gradient goes, and that of a softmax is constant.
    loss = tf.reduce_sum(y * case.constant(*y.shape, dtype=y.dtype.name), name=f"{name}.loss")
    with tf.name_scope("gradients"):
        gradients = zip(inputs, tf.gradients(loss, list(inputs.values())), strict=True)
        slopes = {by: tf.convert_to_tensor(slope) for by, slope in gradients if slope is not None}
    case.show([tf.identity(slope, f"{name}.by.{by}") for by, slope in slopes.items()])


def without_gradients(graph: Any) -> Any:
    names = [op.name for op in graph.get_operations() if "/" not in op.name and ".by." not in op.name]
    return tf1.graph_util.extract_sub_graph(graph.as_graph_def(), names)


@family("float32", "float64")
def reductions(x: Any, w: Any) -> Ops:
    return {
        "Sum": tf.reduce_sum(x, 1),
        "Mean": tf.reduce_mean(x, 0),
        "Prod": tf.reduce_prod(x[:2], 0),
        "Max": tf.reduce_max(x, 1),
        "Min": tf.reduce_min(x, [0, 1], keepdims=True),
        "ArgMax": tf.argmax(x, 1),
        "ArgMin": tf.argmin(x, 0),
        "Any": tf.reduce_any(x > 0, 1),
        "All": tf.reduce_all(x > 0, 1),
        "Cumsum": tf.cumsum(x, 1, exclusive=True, reverse=True),
        "Cumprod": tf.math.cumprod(x[:2], 0),
        "EuclideanNorm": tf.math.reduce_euclidean_norm(x, 1),
        "L2Loss": nn.l2_loss(x),
        "BiasAddGrad": raw.BiasAddGrad(out_backprop=x),
        "logsumexp": tf.reduce_logsumexp(x, 1),
        "variance": tf.math.reduce_variance(x, 1),
    }


@family("float32", "float64")
def softmaxes(x: Any, w: Any) -> Ops:
    labels = tf.constant([[0, 1, 0, 0], [0.5, 0, 0.25, 0.25], [0.25] * 4], x.dtype)
    fixed, mask = tf.stop_gradient(x), tf.constant([0, 0, -np.inf, 0], x.dtype)
    return {
        "Softmax": nn.softmax(x),
        "LogSoftmax": nn.log_softmax(x),
        "CrossEntropy": raw.SoftmaxCrossEntropyWithLogits(features=x, labels=labels)[0],
        "by_labels": raw.SoftmaxCrossEntropyWithLogits(features=fixed, labels=w * w)[0],
        "SparseCrossEntropy": raw.SparseSoftmaxCrossEntropyWithLogits(features=x, labels=[1, 0, 3])[0],
        "backprop": raw.SoftmaxCrossEntropyWithLogits(features=fixed, labels=labels)[1],
        "sparse_backprop": raw.SparseSoftmaxCrossEntropyWithLogits(features=fixed, labels=[1, 0, 3])[1],
        "masked": nn.softmax(x + mask),
        "masked_loss": raw.SparseSoftmaxCrossEntropyWithLogits(features=x + mask, labels=[1, 0, 3])[0],
    }


@family("float32")
def windows(x: Any, w: Any) -> Ops:
    image, volume = tf.reshape(x, [1, 3, 4, 1]), tf.reshape(x, [1, 2, 3, 2, 1])
    pair, large = tf.reshape(x, [1, 3, 2, 2]), tf.tile(image, [1, 2, 2, 1])
    # On ties TensorFlow's kernels for three axes disagree with each other about the slope.
    fixed = tf.stop_gradient(volume)
    return {
        "MaxPool": nn.max_pool2d(image, 2, 1, "VALID"),
        "padded": nn.max_pool2d(pair, 3, 2, "SAME"),
        "wide": nn.max_pool2d(large, [5, 6], [1, 2], "VALID"),
        "long": nn.max_pool2d(tf.tile(image, [1, 1, 8, 1]), [2, 30], [1, 15], "SAME"),
        "MaxPool3D": nn.max_pool3d(fixed, 2, 1, "VALID"),
        "AvgPool": nn.avg_pool2d(image, 3, 2, "SAME"),
        "AvgPool3D": nn.avg_pool3d(volume, 2, 2, "SAME"),
        "Conv2D": nn.conv2d(pair, tf.reshape(w, [3, 2, 2, 1]), [2, 1], "SAME"),
        "Conv3D": nn.conv3d(volume, tf.reshape(w, [1, 3, 2, 1, 2]), [1] * 5, "VALID"),
        "Depthwise": nn.depthwise_conv2d(pair, tf.reshape(w, [3, 1, 2, 2]), [1, 1, 1, 1], "VALID"),
    }


@family("float64")
def products(x: Any, w: Any) -> Ops:
    return {
        "MatMul": tf.matmul(x, w, transpose_b=True),
        "BatchMatMul": tf.matmul(tf.reshape(x, [2, 2, 3]), w[None, :, :2]),
        "Einsum": raw.Einsum(inputs=[x, w], equation="ij,ij->j"),
        "trace": raw.Einsum(inputs=[x[:, :3]], equation="ii->"),
    }


@family("float64")
def indexing(x: Any, w: Any) -> Ops:
    return {
        "GatherV2": tf.gather(x, [[3, 3], [0, 3], [1, 1]], batch_dims=1),
        "GatherNd": tf.gather_nd(x, [[2, 1], [0, 0], [2, 1]]),
        "ScatterNd": tf.scatter_nd([[1], [0], [1]], x, [2, 4]),
        "Update": tf.tensor_scatter_nd_update(x, [[2], [0]], w[:2]),
        "Add": tf.tensor_scatter_nd_add(x, [[2], [2], [0]], w),
        "Sub": tf.tensor_scatter_nd_sub(w, [[1], [1], [1]], x),
        "SegmentSum": tf.math.unsorted_segment_sum(x, [1, -1, 1], 2),
    }


@family("float64")
def layouts(x: Any, w: Any) -> Ops:
    return {
        "MirrorPad": tf.pad(x[:2], [[0, 0], [2, 1]], "REFLECT"),
        "symmetric": tf.pad(x[:1], [[1, 0], [0, 2]], "SYMMETRIC"),
        "PadV2": tf.pad(x[0], [[1, 2]], constant_values=3),
        "Tile": tf.tile(x[0], [2]),
        "BroadcastTo": tf.broadcast_to(x[:, :1], [3, 2]),
        "Roll": tf.roll(tf.reverse(x, [0]), 5, 1),
        "BandPart": tf.linalg.band_part(x, 1, 0),
        "Diag": tf.linalg.diag(tf.linalg.diag_part(x)),
        "ConcatV2": tf.concat([tf.split(x, [1, 3], 1)[0], tf.stack(tf.unstack(w, axis=1)[2:], 1)], 1),
        "StridedSlice": x[::-2, 1:],
    }


def optimisers(case: Case) -> None:
    """Two steps of each from `w`, with `x` for the gradient."""
    x, w = placeholder("x", [3, 4], "float32"), placeholder("w", [3, 4], "float32")
    train = tf1.train
    for optimiser in [
        train.GradientDescentOptimizer(0.5),
        train.MomentumOptimizer(0.5, 0.9, use_nesterov=True),
        train.AdagradOptimizer(0.5),
        train.RMSPropOptimizer(0.5, momentum=0.5),
        train.AdamOptimizer(0.5),
    ]:
        variable = tf1.Variable(w)
        with tf.control_dependencies([optimiser.apply_gradients([(x, variable)])]):
            case.show(tf.identity(variable.read_value(), optimiser.get_name()))
    start = tf1.global_variables_initializer().name
    pairs = arguments(case, "float32")
    weights = pairs[0][1]
    for gradient in [*(x for x, _ in pairs), weights * 2.0**126]:
        case.runs.append(Run({"w:0": weights}, targets=[start]))
        case.run(x=gradient)
        case.run(x=gradient)


EXTREMES.append(optimisers)
