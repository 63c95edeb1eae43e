"""Whole models as TensorFlow's users write them: in `tf.compat.v1`, and as frozen `tf.function`s."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from case import Array, Case, Run, graph, placeholder, tf1
from tensorflow.python.eager import context
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2


def freeze(case: Case, make: Callable[[], Any], *runs: dict[str, Array]) -> None:
    """Adds the function that `make` gives, frozen. An extent that differs between runs is unknown."""

    def spec(name: str) -> Any:
        extents = zip(*(run[name].shape for run in runs), strict=True)
        shape = [sizes[0] if len(set(sizes)) == 1 else None for sizes in extents]
        return tf.TensorSpec(shape, runs[0][name].dtype, name)

    with context.eager_mode():
        tf.keras.utils.set_random_seed(1)
        model = make()
        function = tf.function(model).get_concrete_function(*map(spec, runs[0]))
        frozen = convert_variables_to_constants_v2(function, lower_control_flow=False)
    outputs = [output.name for output in frozen.outputs]
    case.show(tf.import_graph_def(frozen.graph.as_graph_def(), name="", return_elements=outputs))
    for run in runs:
        case.run(**run)


@graph
def frozen_module(case: Case) -> None:
    def make() -> Any:
        w, b, gain = (tf.Variable(case.data(*shape)) for shape in [(2, 3, 4), (4,), (4,)])

        def normalise(h: Any) -> Any:
            centred = h - tf.reduce_mean(h, -1, keepdims=True)
            return gain * centred / (tf.math.reduce_std(h, -1, keepdims=True) + 1e-6)

        inner = tf.function(normalise)

        def model(x: Any, keep: Any) -> Any:
            h = inner(tf.nn.silu(tf.tensordot(x, w, 2) + b))
            pooled = tf.reduce_sum(h * tf.cast(keep, h.dtype)[:, tf.newaxis], 0)
            return tf.where(keep[:, None], h, tf.zeros_like(h)), pooled, tf.math.log_sigmoid(h)

        return model

    freeze(case, make, *({"x": case.data(n, 2, 3), "keep": case.data(n) > 0} for n in [3, 1]))


@graph
def frozen_loop(case: Case) -> None:
    def make() -> Any:
        w = tf.Variable(case.data(2, 2))

        def model(x: Any) -> Any:
            for i in tf.range(tf.shape(x)[0]):
                x = tf.tanh(x @ w) + tf.random.stateless_uniform([2], [i, 0], dtype=x.dtype)
            return x

        return model

    freeze(case, make, *({"x": case.data(n, 2)} for n in [3, 1]))


@graph
def frozen_keras_classifier(case: Case) -> None:
    def make() -> Any:
        layers = tf.keras.layers
        stack = [tf.keras.Input([2, 3]), layers.Dense(4, "gelu"), layers.BatchNormalization()]
        stack += [layers.Dropout(0.5), layers.PReLU(), layers.Flatten(), layers.Dense(3, "softmax")]
        model = tf.keras.Sequential(stack)
        return lambda x: model(x, training=False)

    freeze(case, make, *({"x": case.data(n, 2, 3, dtype="float32")} for n in [2, 1]))


@graph
def frozen_keras_convolutions(case: Case) -> None:
    def make() -> Any:
        layers = tf.keras.layers
        stack = [tf.keras.Input([None, None, 1]), layers.Conv2D(2, 3, padding="same", activation="relu")]
        stack += [layers.MaxPooling2D(), layers.ZeroPadding2D(), layers.SeparableConv2D(3, 2, strides=2)]
        model = tf.keras.Sequential([*stack, layers.BatchNormalization(), layers.GlobalMaxPooling2D()])
        return lambda x: model(x, training=False)

    freeze(case, make, *({"x": case.data(*shape, 1, dtype="float32")} for shape in [(2, 4, 5), (1, 6, 2)]))


@graph
def frozen_keras_transformer(case: Case) -> None:
    def make() -> Any:
        layers, tokens = tf.keras.layers, tf.keras.Input([None], dtype="int32")
        x = layers.Embedding(20, 4, mask_zero=True)(tokens)
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 2)(x, x, use_causal_mask=True))
        model = tf.keras.Model(tokens, layers.GlobalAveragePooling1D()(layers.Dense(3, "relu")(x)))
        return lambda tokens: model(tokens, training=False)

    freeze(case, make, *({"tokens": abs(case.data(*shape, dtype="int32"))} for shape in [(2, 3), (1, 4)]))


@graph
def frozen_session(case: Case) -> None:
    with tf.Graph().as_default(), tf1.Session() as session:
        h = placeholder("x", [None, 3], "float32")
        for layer, width in enumerate([4, 2]):
            with tf1.variable_scope(f"layer{layer}", use_resource=layer == 0):
                w = tf1.get_variable("w", [h.shape[1], width], initializer=tf1.glorot_normal_initializer(1))
                h = tf.nn.leaky_relu(
                    tf1.nn.xw_plus_b(h, w, tf1.get_variable("b", initializer=tf.ones(width)))
                )
        tf.argmax(tf.debugging.check_numerics(tf.nn.softmax(h, name="p"), "p"), 1, name="label")
        session.run(tf1.global_variables_initializer())
        frozen = tf1.graph_util.convert_variables_to_constants(session, session.graph_def, ["label"])
    case.show(tf.import_graph_def(frozen, name="", return_elements=["p:0", "label:0"]))
    case.run(x=case.data(3, 3, dtype="float32"))


@graph
def metrics(case: Case) -> None:
    logits, labels = placeholder("logits", [None, 3]), placeholder("labels", [None], "int64")
    is_right, hot = tf.equal(tf.argmax(logits, 1), labels), tf.one_hot(labels, 3, dtype="float64")
    case.show(
        tf.reduce_mean(tf.cast(is_right, tf.float32)), tf.nn.sigmoid_cross_entropy_with_logits(hot, logits)
    )
    case.show(tf1.losses.mean_squared_error(hot, logits), tf1.losses.huber_loss(hot, logits))
    case.show(tf.gather(logits, labels, batch_dims=1), tf.clip_by_norm(logits, 2), tf.nn.crelu(logits))
    case.show(tf.gather_nd(logits, tf.stack([tf.range(tf.shape(labels, tf.int64)[0]), labels], 1)))
    case.show(tf.nn.embedding_lookup(case.constant(3, 2), labels), tf.linalg.normalize(logits, 1, 1))
    case.show(tf.linspace(0.0, 1.0, 5), tf.math.unsorted_segment_sum(logits, labels, 3))
    case.run(logits=case.data(4, 3), labels=np.array([2, 0, 1, 2]))


def optimise(case: Case, use_resource: bool) -> None:
    x, rate = placeholder("x", [None, None, 3]), placeholder("rate", [])
    train, steps = tf1.train, []
    optimisers = [train.AdamOptimizer(rate), train.MomentumOptimizer(rate, 0.5, use_nesterov=use_resource)]
    for optimiser in [*optimisers, train.RMSPropOptimizer(rate, momentum=0.5), train.AdagradOptimizer(rate)]:
        w = tf1.Variable(case.data(3, 2), use_resource=use_resource)
        h = tf.nn.elu(tf.einsum("bti,io->bto", x, w))
        loss = tf.reduce_mean(tf.square(h[:, 1:] - tf.reduce_max(tf.nn.leaky_relu(h), 1, keepdims=True)))
        steps.append(optimiser.minimize(loss, var_list=[w]).name)
    case.runs.append(Run(targets=[tf1.global_variables_initializer().name]))
    for batch in [2, 1]:
        case.runs.append(Run({"x:0": case.data(batch, 3, 3), "rate:0": np.array(0.125)}, targets=steps))
    case.runs.append(Run(fetches=[tf.identity(variable).name for variable in tf1.global_variables()]))


@graph
def resource_optimisers(case: Case) -> None:
    optimise(case, use_resource=True)


@graph
def reference_optimisers(case: Case) -> None:
    optimise(case, use_resource=False)


@graph
def moving_average(case: Case) -> None:
    x = placeholder("x", [None, 2])
    old = tf1.get_variable("old", [2], "float64", tf1.constant_initializer(0.5), use_resource=False)
    new = tf1.get_variable("new", [2], "float64", tf1.ones_initializer(), use_resource=True)
    count = tf1.Variable(0, dtype=tf.int64, name="count")
    with tf.control_dependencies([tf1.assign(old, 0.75 * old + 0.25 * tf.reduce_mean(x, 0))]):
        with tf.control_dependencies([new.assign_sub(old), count.assign_add(tf.shape(x, tf.int64)[0])]):
            case.show((x - old) * new / tf.cast(count, tf.float64))
    case.runs.append(Run(targets=[tf1.global_variables_initializer().name]))
    for batch in [3, 1, 2]:
        case.run(x=case.data(batch, 2))
