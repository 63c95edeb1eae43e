// What every type has.

fn not_equal_$T(a: $T, b: $T) -> bool { return !equal_$T(a, b); }
fn select_$T(condition: bool, a: $T, b: $T) -> $T { return select(b, a, condition); }
