eingraph::graph! {
    fn rule(x: f32[], y: f32[], dy: f32[]) -> f32[] { dy }

    #[grad] fn bare(x: f32[]) -> f32[] { x }
    #[grad(rule)] fn listed(x: f32[]) -> f32[] { x }
    #[grad = "rule"] fn quoted(x: f32[]) -> f32[] { x }
    #[recompute(always)] fn configured(x: f32[]) -> f32[] { x }
    #[recompute] #[grad = rule] fn both(x: f32[]) -> f32[] { x }
    #[recompute] graph Model { input x: f32[]; }
    #[grad = rule] struct Pair { a: f32[] }
    #[recompute] fn placed(x: f32[]) -> f32[] { on(worker = 1) { let y = -x; } y }
    #[recompute] extern fn opaque(x: f32[]) -> f32[] = kernel;
}

fn kernel(
    _: ndarray::ArrayView0<f32>,
    _: ndarray::ArrayViewMut0<f32>,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    Ok(())
}

fn main() {}
