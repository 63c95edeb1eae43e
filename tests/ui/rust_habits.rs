eingraph::graph! {
    fn endless(mut x: f32[]) -> f32[] {
        for k in 0.. { x /= 2; if x < 1 { break; } }
        x
    }

    fn valued(x: f32[]) -> f32[] {
        let y = loop { break x; };
        y
    }

    fn early(x: f32[]) -> f32[] {
        if x < 0 { return 0; }
        x
    }

    fn late(x: f32[]) -> f32[] {
        let y;
        y
    }

    fn cases(k: i64[]) -> f32[] {
        match k { 0 => 1, _ => 2 }
    }

    fn transformed(x: f32[]) -> f32[] {
        grad(early)(x)
    }
}

fn main() {}
