eingraph::graph! {
    struct Norm { steps: i64[], gain: f32[3] }
    struct Net { norms: [Norm; 2] }

    fn flat(p: Norm, rate: f32[]) -> Norm {
        let g = grad(p.gain @ p.gain, p);
        p - rate * g
    }

    fn nested(p: Net) -> Net {
        p - 0.1 * grad(p.norms[0].gain[0], p)
    }
}

fn main() {}
