eingraph::graph! {
    fn long(x: f32[]) -> f32[] {
        let mut y = x;
        for _ in 0..1000000 { on(everywhere) { y = -y; } }
        y
    }
    fn longer(x: f32[]) -> f32[] { long(long(long(long(x)))) }
}

eingraph::graph! {
    graph Table { input cells: [[f32[]; 2000]; 2000]; }
}

fn main() {}
