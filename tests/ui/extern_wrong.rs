eingraph::graph! {
    extern fn with_body(x: f64[]) -> f64[] { x }
    extern fn unfinished(x: f64[]) -> f64[];
    extern fn nameless(x: f64[]) -> f64[] = ;
    extern fn closure(x: f64[]) -> f64[] = |x, y| Ok(());
    extern fn no_result(x: f64[]) = my::f;
    extern "C" fn foreign(x: f64[]) -> f64[] { x }
    fn not_extern(x: f64[]) -> f64[] = my::f;
    extern fn open<N>(x: f64[]) -> f64[N] = my::f;
    extern fn many<A: Element, B: Element, C: Element>(a: A[], b: B[]) -> C[] = my::f;
}

fn main() {}
