"""Graphs with TensorFlow's calls, branches and conditional loops, and slices that a run may clamp."""

from typing import Any

import numpy as np
import tensorflow as tf
from case import Case, Run, graph, placeholder


@graph
def functional_branches(case: Case) -> None:
    x, at = placeholder("x", [None, 2]), placeholder("at", [], "int32")
    w = tf.Variable(case.data(2, 2), name="w")
    case.runs.append(Run(targets=[w.initializer.name]))
    case.show(tf.cond(at < tf.shape(x)[0], lambda: (x[0] + tf.gather(x, at), x @ w), lambda: (w[0], -x)))
    # Only one side fits the shapes.
    case.show(tf.cond(tf.equal(tf.size(tf.shape(x)), 2), lambda: tf.reduce_sum(x, 1), lambda: x))
    sides = [lambda: x, lambda: x @ w, lambda: tf.sin(x), lambda: x * x, lambda: tf.zeros_like(x) + 9]
    case.show(tf.switch_case(at, sides), tf.switch_case(at, sides[1:3]))
    for rows, index in [(3, 0), (2, 1), (1, 2), (4, 3), (2, 4), (2, 77)]:
        case.run(x=case.data(rows, 2), at=np.array(index, "int32"))
    case.runs.append(Run({"x:0": case.data(1, 2), "at:0": np.array(-1, "int32")}, case.shown[-2:]))


@graph
def functional_loops(case: Case) -> None:
    x, n = placeholder("x", [None]), placeholder("n", [], "int32")
    rate = tf.Variable(np.float64(0.5), name="rate")
    case.runs.append(Run(targets=[rate.initializer.name]))

    def collatz(m: Any, steps: Any) -> Any:
        return tf.cond(tf.equal(m % 2, 0), lambda: m // 2, lambda: 3 * m + 1), steps + 1

    case.show(tf.while_loop(lambda m, _: m > 1, collatz, (n, 0)))
    case.show(tf.while_loop(lambda h: tf.reduce_sum(h * h) > 0.01, lambda h: [h * rate], [x]))
    case.show(tf.while_loop(lambda h: True, lambda h: [tf.tanh(h)], [x], maximum_iterations=n))
    for length, start in [(3, 7), (2, 1), (0, 0)]:
        case.run(x=case.data(length), n=np.array(start, "int32"))


@graph
def functional_calls(case: Case) -> None:
    x = placeholder("x", [None, 3])
    w = tf.Variable(case.data(3, 3), name="w")
    case.runs.append(Run(targets=[w.initializer.name]))

    def layer(h: Any, axis: Any) -> Any:
        return tf.tanh(h @ w), tf.reduce_sum(h, axis), tf.shape(h)[::-1]

    inner = tf.function(layer)
    outer = tf.function(lambda h: inner(inner(h, tf.constant(0))[0], tf.constant(1)))
    h, total, shape = outer(x)
    case.show(total, tf.reshape(outer(h)[0], shape), tf.function(tf.sin)(x))
    for rows in [2, 1]:
        case.run(x=case.data(rows, 3))


@graph
def clamped_slices(case: Case) -> None:
    x = placeholder("x", [None])
    case.show(x[:3], x[2:], x[-3:], x[:-2], x[1:4], x[-4:3], x[1:] - x[:-1], tf.concat([x[:2], x[2:]], 0) + x)
    case.show(x[1::2], x[-5:6:3], x[3::-1], x[:1:-2], x[-2:-6:-1], x[: tf.minimum(tf.size(x), 4)])
    for length in [7, 4, 2, 1, 0]:
        case.run(x=case.data(length))
