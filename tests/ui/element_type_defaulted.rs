eingraph::graph! {
    fn not_integers(n: i64[]) -> i64[] {
        let half = 0.5;
        n * half
    }

    fn typed_for_good(x: f32[]) -> (f32[], f32[]) {
        let half = 0.5;
        let stated: f64[] = half;
        let cast = half as f64;
        (x * stated, x * cast)
    }
}

fn main() {}
