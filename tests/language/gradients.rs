//! What `grad` is taken with respect to. The rules of the primitives have tests of their own.

use eingraph::{Graph, Session, feeds, graph};
use ndarray::array;

use crate::check;

#[test]
fn gradients_are_of_any_order_and_for_any_named_value() {
    check!([N] (x: f64[N] = &[1.0, 2.0]) -> f64[N] { grad(sum[i](pow(x[i], 3)), x) } == array![3.0, 12.0]);
    check!([] (x: f64[] = 2.0) -> f64[] { grad(grad(x * x * x, x), x) } == 12.0);
    check!([] (x: f64[] = 2.0) -> f64[] { let y = 3 * x; grad(y * y + x, y) } == 12.0);
    check!([] (x: f64[2] = &[2.0, 3.0]) -> f64[2] { grad(sum[i](x[i] * stop_gradient(x[i])), x) } == array![2.0, 3.0]);
    check!([] (x: f64[] = 2.0, y: f64[] = 5.0) -> f64[] { let (dx, dy) = grad(x * y, (x, y)); 10 * dx + dy } == 52.0);
}

#[test]
fn another_name_for_a_value_is_that_value() {
    const W: &[f64; 2] = &[1.0, 2.0];
    check!([] (w: f64[2] = W) -> f64[2] { let loss = sum[i](w[i] * w[i]); let v = w; grad(loss, v) } == array![2.0, 4.0]);
    check!([] (x: f64[] = 3.0) -> f64[] { let y = x; grad(y * x, y) } == 6.0);
    check!([] (x: f64[] = 3.0) -> f64[] { let (y, mut z) = (x, x); let last: f64[] = z; grad(y * x, last) } == 6.0);
    check!([] (x: f32[] = 3.0) -> f64[] { let a = 2.0; let b = a; grad(x * a * a, b) } == 12.0);
    // A name that is assigned starts as a copy, so that each step is like the next.
    check!([] (x: f64[] = 3.0) -> f64[] { let mut y = x; y -= grad(y * x, y); y } == 0.0);

    graph! {
        struct Layer { w: f64[], unused: f64[] }
        struct Net { l: [Layer; 2] }
        fn parts(x: f64[]) -> f64[6] {
            let net = Net { l: [Layer { w: x, unused: x }; 2] };
            let loss = net.l[0].w * net.l[0].w * net.l[1].w;
            let (head, same, last) = (net.l[0], net, net.l[1].w);
            let of_head = grad(loss, head);
            let mut total = 0.0;
            for _ in 0..2 { let inner = head.w; total += grad(inner * net.l[0].w, inner); }
            let own = 2 * x;
            [of_head.w, of_head.unused, grad(loss, same.l[1].w), grad(loss, last), total, grad(own * x, own)]
        }
        fn partial(a: f64[], b: f64[]) -> f64[] { let c = a; grad(a * b, c) }
        fn twice(x: f64[]) -> f64[] { partial(x, x) }
    }
    assert_eq!(
        parts::run(3.0).unwrap(),
        array![18.0, 0.0, 9.0, 9.0, 12.0, 3.0]
    );
    assert_eq!(twice::run(3.0).unwrap(), 3.0);
}

#[test]
fn what_is_assigned_later_leaves_a_gradient_alone() {
    graph! {
        struct Net { layers: [f64[]; 2], unused: f64[] }
        fn cases(x: f64[], mut net: Net) -> f64[4] {
            let mut v = x;
            let slope = grad(v * x, v);
            let mut v = slope;
            v *= 2;
            let (loss, unused) = (net.layers[0] * net.layers[1], net.unused);
            let none = grad(loss, unused);
            net.layers[0] -= grad(loss, net.layers[0]);
            let mut layers = net.layers;
            let loss = layers[0] * layers[1];
            for k in 0..2 { layers[k] -= grad(loss, layers[k]); }
            [v, none, layers[0], layers[1]]
        }
    }
    let net = Net {
        layers: vec![2.0, 3.0],
        unused: 1.0,
    };
    assert_eq!(cases::run(3.0, &net).unwrap(), array![12.0, 0.0, -4.0, 4.0]);
}

#[test]
fn another_name_for_a_variable_keeps_the_value_that_it_read() {
    graph! {
        graph Doubling {
            var w: f64[] = 3;
            let old = w;
            after(assign(w, stop_gradient(2 * w))) {
                let new = w;
                let loss = old * old * w;
                pub let by_old = grad(loss, old);
            }
            pub let by_new = grad(loss, new);
        }
    }
    let graph = Graph::new();
    let model = Doubling::new_in(&graph).unwrap();
    let found = Session::new(&graph).run([&model.by_old, &model.by_new], feeds![]);
    assert_eq!(found.unwrap(), [36.0, 9.0]);
}

#[test]
fn a_gradient_that_only_comes_to_zero_is_no_mistake() {
    check!([] (x: f64[] = 2.0) -> f64[] { grad(grad(grad(3 * x, x), x), x) } == 0.0);
    check!([] (x: f64[] = 2.0) -> f64[] { grad(stop_gradient(x) + floor(x), x) } == 0.0);
    check!([] (x: f64[] = 2.0, y: f64[] = 5.0) -> f64[] {
        let (mut a, mut b) = (x, y);
        for _ in 0..3 { (a, b) = (b, a); }
        grad(a, x) + 10 * grad(a, y)
    } == 10.0);
}

#[test]
fn a_parameter_does_not_see_the_others() {
    graph! {
        fn slope(a: f64[], b: f64[]) -> f64[] { grad(a * b, a) }

        fn slopes(a: [f64[]; 2]) -> f64[] { grad(a[0] * a[1], a[0]) }

        fn callers(x: f64[]) -> (f64[], f64[], f64[], f64[]) {
            (slope(x, x), slope(x, x * x), slopes([x; 2]), grad(slope(x, x * x), x))
        }
    }
    assert_eq!(callers::run(3.0).unwrap(), (3.0, 9.0, 3.0, 6.0));
}

#[test]
fn a_loop_takes_gradients() {
    check!([] (start: f64[] = 8.0) -> f64[] {
        let mut w = start;
        for _ in 0..3 { w -= 0.25 * grad(w * w, w); }
        w
    } == 1.0);
    // Each step's gradient reaches `x` through the earlier steps: 2x + 3x² + 4x³.
    check!([] (x: f64[] = 2.0) -> f64[] {
        let (mut power, mut total) = (x, 0.0);
        for _ in 0..3 {
            power *= x;
            total += grad(power, x);
        }
        total
    } == 48.0);
    check!([] (x: f64[] = 2.0) -> f64[] {
        let mut power = x;
        for _ in 0..3 { power *= x; }
        grad(power, x)
    } == 32.0);
}

#[test]
fn the_classifier_learns() {
    graph! {
        pub graph Classifier<B> {
            input x: f32[B, 2];
            input labels: f32[B, 2];
            input rate: f32[];
            var w: f32[2, 2] = zeros();
            var steps: i64[] = 0;

            pub let logits = x @ w;
            pub let loss[] = -sum[n, c](labels[n, c] * log_softmax[c](logits[n, c])) / B;
            let update = assign(w, w - rate * grad(loss, w));
            after(update) {
                pub let step = assign(steps, steps + 1);
            }
        }
    }
    let graph = Graph::new();
    let (model, session) = (Classifier::new_in(&graph).unwrap(), Session::new(&graph));
    let eye = ndarray::Array2::eye(2);
    let feeds = feeds![model.x => &eye, model.labels => &eye, model.rate => 4.0];
    assert_eq!(
        session.run((&model.loss, &model.step), feeds).unwrap(),
        (2_f32.ln(), 1)
    );
    assert_eq!(
        session.get(&model.w).unwrap(),
        array![[1.0, -1.0], [-1.0, 1.0]]
    );
    let operations = graph.operations();
    let later = operations
        .iter()
        .skip_while(|op| op.name() != "loss")
        .skip(1);
    assert!(
        later
            .take_while(|op| op.name() != "update")
            .all(|op| op.name().starts_with("update/")),
        "{graph}"
    );
}
