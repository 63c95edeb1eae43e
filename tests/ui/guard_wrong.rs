eingraph::graph! {
    fn wrong<N>(x: f32[N]) -> f32[N] {
        let other_end[i: N] = if i > 0 { x[i + 1] } else { 0 };
        let too_far[i: N] = if i > 0 { x[i - 2] } else { 0 };
        let other_side[i: N] = if i > 0 { 0 } else { x[i - 1] };
        let longer[i: N + 1] = if i <= N { x[i] } else { 0 };
        let unstated[i] = if i > 0 & i < N - 1 { x[i - 1] + x[i + 1] } else { 0 };
        x
    }
}

fn main() {}
