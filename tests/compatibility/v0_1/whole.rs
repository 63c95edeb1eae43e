//! Operators and functions of whole tensors, random numbers and gradients.

use eingraph::ndarray::array;
use eingraph::{Result, c64, graph};

use super::assert_close;

const SCALE: f64 = 0.5;

graph! {
    fn elementary(x: f64[]) -> f64[15] {
        [
            abs(-x), sqrt(x), exp(x), log(x), sin(x), cos(x), tanh(x), erf(x), sigmoid(x), relu(-x),
            floor(x), pow(x, 3), maximum(x, 1), minimum(x, 1), clamp(x, 0.75, 2),
        ]
    }

    fn parts(x: f64[], y: f64[]) -> (c64[], f64[], f64[]) {
        let z = complex(x, y);
        (conj(z), re(z * z), im(z * z))
    }

    fn operators<N>(x: i32[N], y: i32[2, 1]) -> (i32[2, N], bool[6, N], f64[N]) {
        let tests = [x == 2, x != 2, x < 2 | x > 2, x <= 2 & x >= 2, !(x > 1 && x < 3), x < 0 || x > 2];
        let scale = 1 / sqrt(4);
        let chosen = if x < 2 { nan } else if x < 3 { SCALE } else { x as f64 * scale };
        (-x * y + 7 / x - x % 2, tests, chosen)
    }

    fn contractions(a: f32[2, 2], v: f32[2]) -> (f32[3, 2], f32[3]) {
        let free = einsum("ij,j", a, v);
        let pinned = einsum("...j,jk,k->...", a, a, v, order = [(1, 2), (0, 1)]);
        let doubles = [tensordot(a, a), tensordot(a, a, axes = [[0, 1], [1, 0]]), tensordot(a, a, [0, 1])];
        ([free, pinned, tensordot(v, a, axes = 1)], doubles)
    }

    fn layouts(x: i64[2, 2]) -> (i64[4], i64[2, 4], i64[3, 3]) {
        let joined = concat([transpose(x), transpose(x, [0, 1])], axis = -1);
        let empty: i64[3, 3] = zeros();
        let framed = pad(x, [[1, 0], [0, 1]], 9) + eye(3) + ones([3, 1]) * arange(3) + empty;
        (reshape(x, [-1]), joined, framed)
    }

    fn noise(seed: i64[]) -> (f64[1000], f64[1000]) {
        let bell: f64[1000] = normal(seed);
        (bell, uniform(seed, [1000]))
    }

    fn slopes(x: f64[], y: f64[]) -> f64[4] {
        let loss = x * x * x * y;
        let (along_x, along_y) = grad(loss, (x, y));
        [along_x, along_y, grad(along_x, x), grad(x * stop_gradient(x), x)]
    }
}

#[test]
fn functions_apply_to_each_element() -> Result<()> {
    let x = 0.5_f64;
    let (erf, sigmoid) = (0.520_499_877_813_046_5, 1.0 / (1.0 + (-x).exp()));
    let curves = [
        x,
        x.sqrt(),
        x.exp(),
        x.ln(),
        x.sin(),
        x.cos(),
        x.tanh(),
        erf,
        sigmoid,
    ];
    let steps = [0.0, 0.0, 0.125, 1.0, 0.5, 0.75];
    assert_close(&elementary::run(x)?, &[&curves[..], &steps].concat());
    assert_eq!(parts::run(2.0, 1.0)?, (c64::new(2.0, -1.0), 3.0, 4.0));
    Ok(())
}

#[test]
fn operators_broadcast() -> Result<()> {
    let (numbers, tests, chosen) = operators::run(&[1, 2, 3], &[[1], [10]])?;
    assert_eq!(numbers, array![[5, 1, -2], [-4, -17, -29]]);
    let expected = array![
        [0, 1, 0],
        [1, 0, 1],
        [1, 0, 1],
        [0, 1, 0],
        [1, 0, 1],
        [0, 0, 1]
    ];
    assert_eq!(tests.mapv(u8::from), expected);
    assert!(chosen[0].is_nan());
    assert_eq!((chosen[1], chosen[2]), (0.5, 1.5));
    Ok(())
}

#[test]
fn tensors_contract_and_rearrange() -> Result<()> {
    let (vectors, scalars) = contractions::run(&[[1.0, 2.0], [3.0, 4.0]], &[1.0, 1.0])?;
    assert_eq!(vectors, array![[3.0, 7.0], [17.0, 37.0], [4.0, 6.0]]);
    assert_eq!(scalars, array![30.0, 29.0, 30.0]);

    let (flat, joined, framed) = layouts::run(&[[1, 2], [3, 4]])?;
    assert_eq!(
        (flat, joined),
        (array![1, 2, 3, 4], array![[1, 3, 1, 2], [2, 4, 3, 4]])
    );
    assert_eq!(framed, array![[10, 10, 11], [1, 4, 11], [3, 5, 12]]);
    Ok(())
}

#[test]
fn random_numbers_follow_their_seed() -> Result<()> {
    let (bell, flat) = noise::run(7)?;
    assert!((bell.std(0.0) - 1.0).abs() < 0.1 && (flat.sum() - 500.0).abs() < 50.0);
    assert_ne!(noise::run(8)?.1, flat);
    assert_close(
        [&bell[0], &bell[999], &flat[0], &flat[999]],
        &[
            0.879_806_861_8,
            -1.284_140_138_3,
            0.976_630_262_4,
            0.566_949_126_7,
        ],
    );
    Ok(())
}

#[test]
fn gradients_nest() -> Result<()> {
    assert_eq!(slopes::run(2.0, 5.0)?, array![60.0, 8.0, 60.0, 2.0]);
    Ok(())
}
