const HIDDEN: usize = 128;
const HEADS: usize = 12;
const NONE: usize = 0;

eingraph::graph! {
    fn project<B>(x: f32[B, HIDDEN], w: f32[64, 10]) -> f32[B, 10] {
        let y[b, o] = x[b, k] * w[k, o]; //~ index `k` has extent HIDDEN in `x` but 64 in `w`
        y
    }

    fn heads<B>(x: f32[B, HIDDEN]) -> f32[B, HEADS, HIDDEN / HEADS] {
        let q[b, h: HEADS, d] = x[b, (h, d)]; //~ `HIDDEN` is 128, `HEADS` is 12, so that is 120 against 128
        q
    }

    fn placed(x: f32[]) -> f32[] {
        on(worker = NONE - 1) { let y = x; } //~ the worker `NONE - 1` is negative
        y
    }

    fn bounds(
        x: f32[HEADS],
        y: f32[HEADS - HIDDEN], //~ the extent `HEADS - HIDDEN` is negative
        z: f32[HIDDEN / NONE], //~ the divisor `NONE` must be positive
    ) -> f32[] {
        x[12] //~ position 12 is out of bounds for axis 0 of `x`, which has extent HEADS
            + wrong //~ cannot find tensor `wrong`
    }
}
