"""Graphs that hold each TensorFlow op that eingraph imports, a family of ops in each."""

from typing import Any

import numpy as np
import tensorflow as tf
from case import Case, Run, graph, placeholder, tf1


@graph
def functions(case: Case) -> None:
    x, y = placeholder("x", [None]), placeholder("y", [None])
    m = tf.math
    for function in [m.negative, m.abs, m.square, m.sqrt, m.rsqrt, m.reciprocal, m.exp, m.expm1, m.log]:
        case.show(function(x))
    for function in [m.log1p, m.sin, m.cos, m.tan, m.sinh, m.cosh, m.tanh, m.atanh, m.erfc, m.floor]:
        case.show(function(x))
    for function in [m.ceil, m.round, m.rint, m.sign, m.is_nan, m.is_inf, m.is_finite, m.sigmoid]:
        case.show(function(x))
    for name in "relu relu6 leaky_relu elu selu softplus softsign gelu".split():
        case.show(getattr(tf.nn, name)(x))
    # TensorFlow's erf of infinity is NaN.
    case.show(m.erf(y))
    case.show(x + y, x - y, x * y, x / y, x // y, x % y, tf.abs(x) ** y, x < y, x <= y, x > y, x >= y)
    for function in [m.maximum, m.minimum, m.squared_difference, m.divide_no_nan, m.multiply_no_nan]:
        case.show(function(x, y))
    case.show(m.xlogy(x, y), m.xdivy(x, y), tf.truncatemod(x, y), tf.equal(x, y), tf.not_equal(x, y))
    case.show((x > 0) & (y > 0), (x > 0) | ~(y > 0), (x > 0) ^ (y > 0), tf.add_n([x, y, x]))
    case.show(tf.clip_by_value(x, -1, 2), tf.raw_ops.ClipByValue(t=y, clip_value_min=-1, clip_value_max=2))
    case.show(tf.where(x > y, x, 0), tf.stop_gradient(x), tf.cast(x, tf.float32), tf.cast(x, tf.bool))
    case.run(
        x=np.array([-2.5, -0.5, 0, 1e-10, 0.25, 1.5, 2.5, 7, np.inf, np.nan]),
        y=np.array([2, -3, 0, 1, 0, 1.5, -1, 2, 2, 1]),
    )


@graph
def integers_and_complex(case: Case) -> None:
    a, b = placeholder("a", [None, 2], "int32"), placeholder("b", [2], "int32")
    case.show(a // b, a % b, tf.truncatediv(a, b), tf.truncatemod(a, b), a / b, a**2, tf.sign(a))
    case.show(tf.reduce_mean(a, 0), tf.cast(a, tf.int64), tf.round(a), tf.argmax(a > 0), a @ tf.transpose(a))
    z = placeholder("z", [2, 2, 2], "complex128")
    case.show(tf.abs(z), tf.math.real(z), tf.math.imag(z), tf.math.conj(z), tf.exp(z), z / z[0])
    case.show(tf.complex(tf.math.imag(z), tf.math.real(z)), tf.linalg.adjoint(z), tf.cast(z, tf.float64))
    case.show(tf.matmul(z, z, adjoint_a=True), tf.matmul(z, z[0], adjoint_b=True), tf.cast(z, tf.complex64))
    case.show(tf.matmul(z[0], z[1], transpose_a=True), tf.math.squared_difference(z, z[1]))
    values = np.array([[7, 7], [-7, -7], [6, 0]], "int32")
    case.run(a=values, b=np.array([2, -2], "int32"), z=case.data(2, 2, 2, dtype="complex128"))


@graph
def reductions(case: Case) -> None:
    x = placeholder("x", [None, None, 3])
    for reduce in [tf.reduce_sum, tf.reduce_mean, tf.reduce_prod, tf.reduce_max, tf.reduce_min]:
        case.show(reduce(x), reduce(x, [0, -1], keepdims=True))
    case.show(tf.reduce_any(x > 1, 1), tf.reduce_all(x > -2, 2), tf.reduce_logsumexp(x, 1), tf.norm(x))
    case.show(tf.math.reduce_variance(x, 0), tf.math.reduce_euclidean_norm(x, 2), tf.nn.l2_loss(x))
    case.show(tf.reduce_sum(x, []), tf.math.count_nonzero(x > 0, 1), tf.nn.moments(x, [0, 1]))
    case.show(tf.argmax(x, 1), tf.argmin(x, -1, output_type=tf.int32), tf.math.l2_normalize(x, -1))
    case.show(tf.nn.softmax(x), tf.nn.softmax(x, 0), tf.nn.log_softmax(x, 1))
    case.show(tf.cumsum(x, 1), tf.cumsum(x, exclusive=True), tf.cumsum(x, -1, exclusive=True, reverse=True))
    case.run(x=case.data(2, 2, 3))


@graph
def products(case: Case) -> None:
    x, y = placeholder("x", [None, 2, 3]), placeholder("y", [None, 3, None])
    w = case.constant(2, 3, 2)
    case.show(tf.tensordot(x, w, 2), tf.tensordot(x, w[0], 1), tf.tensordot(x, w[0, 0], 0))
    case.show(tf.tensordot(x, w, [[2, 1], [1, 0]]), tf.tensordot(x, y, [[0, 2], [0, 1]]))
    case.show(tf.tensordot(x, y, [2, 1]), tf.tensordot(x, x, 0)[0, 0], tf.tensordot(x, w, [[-1], [1]]))
    case.show(tf.tensordot(x, w, tf.constant([[1], [2]])), tf.tensordot(x, x, [[0, 1, 2]] * 2))
    case.show(
        x @ y, x @ w[0], tf.matmul(y, x, transpose_a=True, transpose_b=True), tf.linalg.matvec(x, w[0, :, 0])
    )
    case.show(tf.einsum("...ij,...jk->...ik", x, y), tf.einsum("bij,bjk,ijl->kl", x, y, w))
    case.show(tf.einsum("...ij,jk", x, w[0]), tf.einsum("bii->b", x[:, :, :2]), tf.einsum("i...->...", x))
    case.show(tf.raw_ops.Einsum(inputs=[x, y], equation="012,023->31"), tf.linalg.trace(x @ y))
    case.run(x=case.data(2, 2, 3), y=case.data(2, 3, 2))
    case.run(x=case.data(1, 2, 3), y=case.data(1, 3, 3))


@graph
def layouts(case: Case) -> None:
    x, y = placeholder("x", [None, 4], "int32"), placeholder("y", [None, 4], "int32")
    n = tf.shape(x)[0]
    case.show(tf.concat([x, y], 0), tf.concat([x, y], -1), tf.stack([x, y], 1), tf.unstack(x, axis=1)[2:])
    case.show(tf.split(x, 2, 1), tf.split(x, [1, -1, 1], 1), tf.split(x, 2), tf.identity_n([x, y]))
    case.show(tf.expand_dims(x, -1), tf.squeeze(x[:, None, :1]), tf.squeeze(x[None], 0), tf.transpose(x))
    case.show(tf.reshape(x, [-1]), tf.reshape(x, [n * 2, -1]), tf.reshape(x, [n // 2, 2, 4]))
    case.show(tf.reshape(x, [2, 8]), tf.reshape(x, tf.shape(y)), tf.ensure_shape(x, [4, None]))
    case.show(tf.tile(x[:, :1], [2, 3]), tf.tile(x[:1], [n, 1]), tf.broadcast_to(x[0], tf.shape(y)))
    case.show(x[1:], x[:-1], x[::2], x[::-1, ::-3], x[-1], x[..., 1], x[n - 1, 1:99], x[n // 2 :], x[2:1])
    case.show(x[3:0:-2], x[-3:-1, None, -9:2], x[:, 5:], x[-(n // 2) :], tf.slice(x, [1, 1], [-1, 2]))
    case.show(
        tf.reverse(x, [0, 1]), tf.pad(x, [[1, 0], [0, 2]]), tf.pad(x, [[0, n], [0, 0]], constant_values=9)
    )
    case.show(tf.gather(x, [3, 0, 1, 1], axis=1), tf.gather(x, [[0], [2]]), tf.gather(x, tf.abs(y[0]) % 4))
    case.show(
        tf.gather(x, tf.abs(y[:2, :2]) % 4, axis=1), tf.one_hot(y[0] % 5, 4), tf.one_hot(y[0] % 3, n, axis=0)
    )
    case.show(tf.fill([n, 2], 7), tf.zeros_like(x), tf.ones_like(x), tf.zeros([2, 600])[:, 0], tf.ones([n]))
    case.show(tf.range(n), tf.range(n, 0, -3), tf.range(0.5, 2, 0.4), tf.range(tf.cast(n, tf.float32)))
    case.show(tf.shape(x, tf.int64), tf.size(x), tf.shape_n([x, y]), tf.eye(n), tf.linalg.diag(x[0]))
    case.show(tf.linalg.band_part(x, -1, 0), tf.linalg.diag_part(x), tf1.where(x[:, 0] > 0, x, y))
    case.show(tf.sequence_mask(tf.abs(y[0]) % 5, 4), tf.zeros([tf.minimum(n, 3), tf.maximum(n, 2)]))
    case.show(tf.constant([1, 2, 3, 3, 3, 3]), tf.repeat(x, 2, axis=1), tf.meshgrid(x[0], y[0, :2]))
    case.run(x=case.data(4, 4, dtype="int32"), y=case.data(4, 4, dtype="int32"))


@graph
def short_constants(case: Case) -> None:
    for dtype, key in [("float32", "float_val"), ("int64", "int64_val"), ("bool", "bool_val")]:
        for values in [[], [1], [0, 1]]:
            tensor = tf.make_tensor_proto(np.zeros([2, 2], dtype))
            tensor.ClearField("tensor_content")
            tensor.ClearField(key)
            getattr(tensor, key).extend(np.array(values, dtype).tolist())
            attrs = {"value": tf1.AttrValue(tensor=tensor), "dtype": tf1.AttrValue(type=tensor.dtype)}
            case.show(tf1.get_default_graph().create_op("Const", [], attrs=attrs).outputs)
    case.show(tf.zeros([0, 2]), tf.constant(1 + 2j, tf.complex64, [2]), tf.constant([1j, 2]))
    case.run()


@graph
def attention_block(case: Case) -> None:
    x = placeholder("x", [None, None, 4], "float32")
    batch, length = tf.shape(x)[0], tf.shape(x)[1]

    def heads() -> Any:
        projected = tf.tensordot(x, case.constant(4, 4, dtype="float32"), 1)
        return tf.transpose(tf.reshape(projected, [batch, length, 2, 2]), [0, 2, 1, 3])

    scores = tf.matmul(heads(), heads(), transpose_b=True) / tf.sqrt(tf.cast(tf.shape(x)[-1], tf.float32))
    mask = tf.linalg.band_part(tf.ones([length, length]), -1, 0)
    mixed = tf.nn.softmax(scores + (1 - mask) * -1e9) @ heads()
    y = x + tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [batch, -1, 4])
    mean, variance = tf.nn.moments(y, [-1], keepdims=True)
    y = tf.nn.batch_normalization(y, mean, variance, None, None, 1e-5)
    case.show(tf.nn.gelu(tf.nn.bias_add(y, case.constant(4, dtype="float32")), approximate=True))
    for shape in [(2, 3, 4), (1, 1, 4), (0, 2, 4)]:
        case.run(x=case.data(*shape, dtype="float32"))


def train(case: Case, use_resource: bool) -> None:
    x, labels = placeholder("x", [None, 3]), placeholder("labels", [None], "int64")
    weights = [tf1.Variable(case.data(*shape), use_resource=use_resource) for shape in [(3, 2), (2,), (4, 3)]]
    hidden = x @ weights[0] + weights[1]
    logits = tf.concat([tf.nn.relu(hidden), tf.tanh(hidden)], 1) @ weights[2]
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    loss += tf.reduce_sum(tf.reduce_mean(tf.sigmoid(logits) * x, 0))
    loss += tf.reduce_sum(
        tf.nn.softmax_cross_entropy_with_logits(tf.one_hot(labels, 3, dtype="float64"), logits)
    )
    step = tf1.train.GradientDescentOptimizer(0.125).minimize(loss, tf1.train.create_global_step())
    case.runs.append(Run(targets=[tf1.global_variables_initializer().name]))
    for batch in [3, 1]:
        feeds = {"x:0": case.data(batch, 3), "labels:0": case.random.integers(0, 3, batch)}
        case.runs.append(Run(feeds, [loss.name], [step.name]))
    case.runs.append(Run(fetches=[tf.identity(variable).name for variable in tf1.global_variables()]))


def count(case: Case, use_resource: bool) -> None:
    x = placeholder("x", [None])
    total = tf1.Variable(case.data(2), use_resource=use_resource, name="total")
    is_set = tf1.is_variable_initialized(total).name
    with tf.control_dependencies([tf1.assign_add(total, x)]):
        doubled = total * 2
    with tf.control_dependencies([doubled]):
        lowered = tf.identity(tf1.assign_sub(total, doubled / 4))
    reset, peek = tf.group(tf1.assign(total, x)), tf.identity(total).name
    case.runs += [Run(fetches=[is_set]), Run(targets=[total.initializer.name]), Run(fetches=[is_set, peek])]
    case.runs += [Run({"x:0": case.data(2)}, [output.name]) for output in [doubled, lowered]]
    case.runs += [Run(fetches=[peek]), Run({"x:0": case.data(2)}, targets=[reset.name]), Run(fetches=[peek])]


@graph
def resource_variables(case: Case) -> None:
    count(case, use_resource=True)


@graph
def reference_variables(case: Case) -> None:
    count(case, use_resource=False)


@graph
def resource_training(case: Case) -> None:
    train(case, use_resource=True)


@graph
def reference_training(case: Case) -> None:
    train(case, use_resource=False)


@graph
def shapes_of_each_run(case: Case) -> None:
    """What one import with symbolic extents cannot serve."""
    x, y = placeholder("x", None), placeholder("y", [None, None])
    placeholder("unused", None)
    scale = tf1.placeholder_with_default(case.constant(1), [None], name="scale")
    steps = tf1.Variable(0)
    case.show(tf.reduce_sum(x), tf.tensordot(x, case.constant(2, 2), 1), tf.nn.softmax(x) * scale)
    case.show(x + y, y[:2], tf.squeeze(y), tf.rank(x), tf.identity(steps.assign_add(1)))
    case.runs.append(Run(targets=[steps.initializer.name]))
    case.run(x=case.data(3, 2), y=case.data(3, 2))
    case.run(x=case.data(2, 2, 2), y=case.data(1, 2), scale=case.data(2))
    case.run(x=case.data(2), y=case.data(2, 1))


@graph
def values_of_each_run(case: Case) -> None:
    """Feeds of tensors whose values an import builds into other nodes."""
    x, shape = placeholder("x", [None, 2]), placeholder("shape", [2], "int32")
    old, other = (tf1.Variable(case.data(2), use_resource=False, name=name) for name in ["old", "other"])
    case.show(tf.reduce_sum(x, tf.constant(0, name="axis")), tf.gather(x, tf.constant([0, 1], name="at")))
    with tf.control_dependencies([tf1.assign_add(other, x[0])]):
        case.show(old * other)
    case.runs.append(Run(targets=[tf1.global_variables_initializer().name]))
    case.run(x=case.data(3, 2), axis=np.array(1, "int32"))
    case.run(x=case.data(3, 2), at=np.array([2, 0], "int32"))
    case.run(x=case.data(3, 2), **{"old/read": case.data(2)})
    case.show(tf.reshape(x, shape))
    for sizes in [[2, 3], [1, 6]]:
        case.run(x=case.data(3, 2), shape=np.array(sizes, "int32"))


@graph
def runs_of_different_parts(case: Case) -> None:
    """The shapes that one run feeds break nodes that it does not need."""
    x, y, total = placeholder("x", [None, 3]), placeholder("y", [None, 3]), tf1.Variable(case.data())
    both, hidden = x + y, tf.tanh(x, name="hidden")
    with tf.control_dependencies([total.assign_add(tf.reduce_sum(x))]):
        pairs, alone = total * (x[:, None] - y), total * hidden
    case.runs.append(Run(targets=[total.initializer.name]))
    case.runs.append(Run({"x:0": case.data(1, 3), "y:0": case.data(4, 3)}, [both.name]))
    case.runs.append(Run({"x:0": case.data(2, 3), "y:0": case.data(4, 3)}, [pairs.name, x[:3].name]))
    case.runs.append(Run({"x:0": case.data(2, 3), "hidden:0": case.data(5, 3)}, [alone.name]))
    case.runs.append(Run({"x:0": case.data(2, 3), "y:0": case.data(4, 3)}, [pairs.name]))


@graph
def feeds_that_prune_an_assign(case: Case) -> None:
    x = placeholder("x", [None])
    steps, old = tf1.Variable(0), tf1.Variable(case.data(2), use_resource=False)
    new = tf1.Variable(case.data(2))
    with tf.control_dependencies([steps.assign_add(1)]):
        h = tf.tanh(x, name="h")
    case.show(tf.raw_ops.Shape(input=h), old * h, new.assign_add(h) * 1, tf.split(h, 2))
    case.runs.append(Run(targets=[tf1.global_variables_initializer().name]))
    # One at a time, since with all of them TensorFlow's optimiser makes the run wait for `h`.
    case.runs += [Run({"h:0": case.data(2)}, [name]) for name in case.shown]
    case.run(x=case.data(2))
    case.runs.append(Run(fetches=[tf.identity(steps).name]))


@graph
def rarer_ops(case: Case) -> None:
    x, y, n = placeholder("x", [None]), placeholder("y", [None, 3]), placeholder("n", [None, 2], "int32")
    m = tf.math
    case.show(m.asinh(x), m.acosh(x), m.asin(x), m.acos(x), m.atan(x), m.atan2(x, x[::-1]), m.xlog1py(x, x))
    case.show(m.angle(tf.complex(y, y[::-1])), tf.gradients(tf.nn.softsign(y), y), tf.guarantee_const(y))
    case.show(m.cumprod(y), m.cumprod(y, 1, exclusive=True), m.cumprod(n, exclusive=True, reverse=True))
    case.show(
        tf.roll(y, [-3, 4], [0, -1]), tf.pad(y, [[1, 0], [2, 1]], "REFLECT"), m.cumprod(y, reverse=True)
    )
    case.show(tf.pad(y, [[2, 1], [0, 3]], "SYMMETRIC"), tf.reduce_mean(n, 0), tf.reduce_mean(n[:0], 0))
    case.show(tf.reshape(y[:0], [0, -1]), tf.reshape(y[:0], [-1, 3, 0]))
    for equation, operands in [("i->ii", [y[0]]), ("ij,ik->kjkij", [y, y[:, :2]])]:
        case.show(tf.raw_ops.Einsum(inputs=operands, equation=equation))
    values = np.array([-np.inf, -1e200, -2.5, -1, -0.5, 0, 1e-10, 0.25, 1, 1.5, 1e9, np.inf, np.nan])
    case.run(x=values, y=case.data(2, 3), n=np.array([[2**30, -3], [2**30, 0], [2**30, -2]], "int32"))


@graph
def gathers_and_gradients(case: Case) -> None:
    x, at = placeholder("x", [None, 3, 4]), placeholder("at", [None, 2], "int32")
    case.show(tf.gather(x, at, batch_dims=1), tf.gather(x, at, axis=2, batch_dims=1), tf.gather_nd(x, at))
    case.show(tf.gather_nd(x, [[1, 2, 3], [0, 0, 1]]), tf.math.unsorted_segment_sum(x[:, 1:], at - 1, 2))
    for y in [x[1], x[::-1, None, 1:], x[..., ::3], x[::2, ::-2, 3:0:-2], x[:, 2:1], x[:, -1, 1::2]]:
        case.show(tf.gradients(y, x, y))
    for function in [
        tf.nn.relu6,
        tf.nn.leaky_relu,
        tf.nn.elu,
        tf.nn.selu,
        tf.nn.softplus,
        tf.math.reciprocal,
    ]:
        case.show(tf.gradients(function(4 * x[0, 0]), x)[0][0, 0])
    case.run(x=case.data(2, 3, 4), at=np.array([[1, 2], [0, 0]], "int32"))


@graph
def scatters(case: Case) -> None:
    x, at = placeholder("x", [None, 3, 2]), placeholder("at", [None, 2], "int32")
    rows = tf.cumsum(tf.gather_nd(x, at)) + 1
    case.show(tf.tensor_scatter_nd_update(x, at, rows), tf.tensor_scatter_nd_add(x, at, rows))
    case.show(tf.tensor_scatter_nd_sub(x, at, rows), tf.scatter_nd(at, rows, tf.shape(x)))
    case.show(tf.tensor_scatter_nd_update(x > 0, [[0, 2, 1]], [True]), tf.gather_nd(x, at[:, None, :0]))
    case.show(tf.gather(x, at[:, 1] % 2, axis=-1), tf.math.unsorted_segment_sum(rows, at[:, 1] - 1, 4))
    # Shape arithmetic through both.
    shape = tf.tensor_scatter_nd_update(tf.gather(tf.shape(x), [1, 0]), [[0]], [6])
    case.show(tf.reshape(x, shape), tf.reshape(x, tf.pad(shape, [[1, 0]], constant_values=1)))
    case.run(x=case.data(2, 3, 2), at=np.array([[1, 2], [0, 0], [1, 2], [1, 0]], "int32"))
    case.run(x=case.data(1, 3, 2), at=np.array([[0, 1]], "int32"))


@graph
def embedding_training(case: Case) -> None:
    at, steps = placeholder("at", [None], "int64"), []
    for use_resource in [True, False]:
        table = tf1.Variable(case.data(4, 2), use_resource=use_resource)
        loss = tf.reduce_sum(tf.nn.embedding_lookup(table, at) ** 2)
        steps += [tf1.train.GradientDescentOptimizer(0.125).minimize(loss)]
        steps += [tf1.scatter_update(table, [3], case.data(1, 2)), tf1.scatter_sub(table, at, np.float64(1))]
        steps += [tf1.scatter_nd_add(table, [[1, 0], [1, 0]], case.data(2))]
        steps += [tf1.scatter_nd_update(table, [[2, 1]], case.data(1))]
        case.show(tf.identity(table), tf1.gather_nd(table, at[:, None]))
    feeds = {"at:0": np.array([2, 0, 2])}
    case.runs.append(Run(targets=[tf1.global_variables_initializer().name]))
    case.runs += [Run(feeds, targets=[getattr(step, "op", step).name]) for step in steps]
    case.run(at=np.array([1]))


@graph
def convolutions(case: Case) -> None:
    x, nn = placeholder("x", [None, None, 5, 2], "float32"), tf.nn

    def weights(*shape: int) -> Any:
        return case.constant(*shape, dtype="float32")

    for padding in ["SAME", "VALID"]:
        case.show(nn.conv2d(x, weights(3, 2, 2, 1), [1, 2], padding), nn.max_pool2d(x, [2, 3], 3, padding))
        case.show(nn.conv2d(x, weights(1, 2, 2, 1), 3, padding), nn.avg_pool2d(x, 3, 2, padding))
    case.show(nn.conv2d(x, weights(2, 2, 2, 1), 1, "SAME", dilations=2), nn.max_pool1d(x[0], 2, 2, "VALID"))
    case.show(nn.conv2d(x, weights(3, 3, 1, 4), 2, [[0, 0], [0, 1], [2, 0], [0, 0]]))
    case.show(nn.depthwise_conv2d(x, weights(2, 3, 2, 2), [1, 2, 2, 1], "SAME"))
    case.show(nn.conv1d(x[0], weights(2, 2, 1), 2, "SAME"), nn.avg_pool3d(x[None], 2, 2, "SAME"))
    case.show(nn.conv3d(x[None], weights(1, 2, 3, 2, 1), [1, 1, 2, 2, 1], "VALID"))
    case.show(nn.max_pool3d(x[None], 2, 3, "SAME"))
    case.run(x=case.data(2, 4, 5, 2, dtype="float32"))
    case.run(x=case.data(1, 3, 5, 2, dtype="float32"))


@graph
def stateless_numbers(case: Case) -> None:
    x, seed = placeholder("x", [None]), placeholder("seed", [], "int32")
    for dtype, bits in [(tf.float32, 23), (tf.float64, 52)]:
        # As integers, the numbers are compared bit for bit.
        numbers = [
            tf.random.stateless_uniform(tf.shape(x), [seed, -7], dtype=dtype),
            tf.raw_ops.StatelessRandomUniform(shape=[3, 3], seed=np.array([2**40, 2**50]), dtype=dtype),
        ]
        case.show([tf.cast(each * 2.0**bits, tf.int64) for each in numbers])
    case.show(tf.nn.experimental.stateless_dropout(x, 0.5, [seed, 1]))
    for value, length in [(-3, 9), (4, 1)]:
        case.run(x=case.data(length), seed=np.array(value, "int32"))


@graph
def counted_loops(case: Case) -> None:
    x, w = placeholder("x", [None, 2]), case.constant(2, 2)
    n = tf.shape(x)[0]

    def step(t: Any, h: Any, kept: Any) -> Any:
        h = tf.tanh(tf.linalg.matvec(w, h) + tf.gather(x, t))
        _, h = tf.while_loop(lambda i, _: i < n, lambda i, h: (i + 2, h * 0.5 + 1), (1, h))
        return t + 1, h, tf.tensor_scatter_nd_update(kept, [[t]], [h])

    case.show(tf.while_loop(lambda t, *_: t < n, step, (0, case.constant(2), tf.zeros_like(x))))
    for rows in [4, 1, 0]:
        case.run(x=case.data(rows, 2))


@graph
def differentiable(case: Case) -> None:
    """`cargo test` also differentiates `loss` itself, and expects `dx` and `dw`."""
    x, w = placeholder("x", [None, 2, 3]), placeholder("w", [3, 3])
    labels = placeholder("labels", [None], "int32")
    h = tf.nn.softplus(tf.pad(x, [[0, 0], [1, 0], [0, 0]]) @ w) * tf.stop_gradient(x[:, :1])
    logits = tf.reduce_max(h, 1) + tf.gather(w, labels) + tf.nn.softmax(x[:, 1, ::-1])
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
    loss = tf.reduce_sum(tf.math.unsorted_segment_sum(losses, labels, 3) ** 2, name="loss")
    for name, gradient in zip(["dx", "dw"], tf.gradients(loss, [x, w]), strict=True):
        case.show(tf.identity(tf.convert_to_tensor(gradient), name))
    case.run(x=case.data(3, 2, 3), w=case.data(3, 3), labels=np.array([2, 0, 2], "int32"))
