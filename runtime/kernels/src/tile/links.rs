//! What each link of a chain does to the vectors that pass through it.

use std::marker::PhantomData;

use eingraph_ir::Function;

use super::link::{BLOCK, Block, Body, Erased, Link, Linked};
use crate::float::Float;
use crate::math;
use crate::simd::{FloatVector, Group, loop_barrier};

/// A change to the running value, or a use of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    /// Replaces it with the operand.
    Load,
    /// A function whose operand at `position` is the running value. A binary function takes its
    /// other operand from the first tile. So does a selection, with conditions from the second.
    Apply {
        function: Function,
        position: usize,
    },
    Square,
    Store,
    /// Stores the block where only this chain reads it.
    Spill,
    /// Stores past the cache, and needs a [`fence`](crate::simd::fence). A chain has at most one.
    Stream,
    /// Asks the memory for the operand, which need not be valid.
    Prefetch,
}

impl Action {
    /// The action for `function` with the running value at `position`, if there is one.
    pub fn apply(function: Function, position: usize) -> Option<Self> {
        use Function::*;
        let position = match (function, position) {
            (Add | Mul, _) => 0,
            (Sub | Div, _) | (Select, 1..) => position,
            (Maximum | Minimum | Neg | Abs | Floor | Round | Sign, 0) => 0,
            (_, 0) if Self::is_heavy(function) => 0,
            _ => return None,
        };
        Some(Self::Apply { function, position })
    }

    /// Whether `function` takes long enough to hide a trip to the memory.
    pub fn is_heavy(function: Function) -> bool {
        use Function::*;
        matches!(
            function,
            Sqrt | Exp | Expm1 | Log | Log1p | Tanh | SechSquared | Erf | Erfc | Sigmoid
        )
    }
}

/// The functions of an action for whole blocks and for others. `repeats` tells whether the rows of
/// the operand are one repeated element, and whether those of the conditions are.
pub(super) fn functions<V: FloatVector, I: Linked>(
    action: Action,
    [repeats, conditions_repeat]: [bool; 2],
    is_last: bool,
) -> [Erased; 2] {
    fn both<V: FloatVector, I: Linked, B: Body>() -> [Erased; 2] {
        if const { V::IS_RARE } {
            one::<V, I, B>()
        } else {
            [I::link::<V, B, true>(), I::link::<V, B, false>()]
        }
    }
    fn one<V: FloatVector, I: Linked, B: Body>() -> [Erased; 2] {
        [I::link::<V, B, false>(); 2]
    }
    fn combined<V: FloatVector, I: Linked, F: Combination>(repeats: bool) -> [Erased; 2] {
        match repeats {
            true => both::<V, I, Each<Combine<F, true>>>(),
            false => both::<V, I, Each<Combine<F, false>>>(),
        }
    }
    macro_rules! combine {
        (|$running:tt, $operand:tt $(, $conditions:ident, $len:ident)?| $result:expr) => {{
            struct Formula;
            impl Combination for Formula {
                #[inline(always)]
                unsafe fn apply<V: FloatVector>($running: V, $operand: V, _at: (*mut u8, usize)) -> V {
                    $(let ($conditions, $len) = _at;)?
                    $result
                }
            }
            combined::<V, I, Formula>(repeats)
        }};
    }
    macro_rules! unary {
        ($body:ident, |$x:ident| $result:expr) => {{
            struct Formula;
            impl Unary for Formula {
                #[inline(always)]
                fn apply<V: FloatVector, const N: usize>($x: Group<V, N>) -> Group<V, N> {
                    $result
                }
            }
            one::<V, I, $body<Formula>>()
        }};
    }
    match action {
        Action::Store if is_last => both::<V, I, Last<Each<Store>>>(),
        Action::Stream if is_last => both::<V, I, Last<Each<Stream>>>(),
        _ if is_last => unreachable!("a chain ends with a store"),
        Action::Prefetch => unreachable!("a prefetch is not a link"),
        Action::Load => combine!(|_, b| b),
        Action::Square => unary!(Light, |x| x * x),
        Action::Store => both::<V, I, Each<Store>>(),
        Action::Spill => both::<V, I, Each<Spill>>(),
        Action::Stream => both::<V, I, Each<Stream>>(),
        Action::Apply { function, position } => match (function, position) {
            (Function::Add, _) => combine!(|a, b| a.add(b)),
            (Function::Mul, _) => combine!(|a, b| a.mul(b)),
            (Function::Sub, 0) => combine!(|a, b| a.sub(b)),
            (Function::Sub, _) => combine!(|a, b| b.sub(a)),
            (Function::Div, 0) => combine!(|a, b| a.div(b)),
            (Function::Div, _) => combine!(|a, b| b.div(a)),
            (Function::Maximum, _) => combine!(|a, b| a.maximum(b)),
            (Function::Minimum, _) => combine!(|a, b| a.minimum(b)),
            (Function::Select, 1) if conditions_repeat => combined::<V, I, ByRow<true>>(repeats),
            (Function::Select, _) if conditions_repeat => combined::<V, I, ByRow<false>>(repeats),
            (Function::Select, 1) => combine!(|a, b, at, len| {
                // SAFETY: `Combination::apply` is promised these conditions.
                unsafe { V::choose(at, len, a, b) }
            }),
            (Function::Select, _) => combine!(|a, b, at, len| {
                // SAFETY: `Combination::apply` is promised these conditions.
                unsafe { V::choose(at, len, b, a) }
            }),
            (Function::Neg, _) => unary!(Light, |x| x.xor(Group::of(-0.0))),
            (Function::Abs, _) => unary!(Light, |x| x.abs()),
            (Function::Floor, _) => unary!(Light, |x| x.floor()),
            (Function::Round, _) => unary!(Light, |x| math::round(x)),
            (Function::Sign, _) => unary!(Light, |x| math::sign(x)),
            (Function::Expm1, _) => unary!(Heavy, |x| math::expm1(x)),
            (Function::Log1p, _) => unary!(Heavy, |x| math::log1p(x)),
            (Function::SechSquared, _) => unary!(Heavy, |x| math::sech_squared(x)),
            (Function::Erfc, _) => unary!(Heavy, |x| math::erfc(x)),
            (Function::Sqrt, _) => unary!(Heavy, |x| x.sqrt()),
            (Function::Exp, _) => unary!(Heavy, |x| math::exp(x)),
            (Function::Log, _) => unary!(Heavy, |x| math::log(x)),
            (Function::Tanh, _) => unary!(Heavy, |x| math::tanh(x)),
            (Function::Erf, _) => unary!(Heavy, |x| math::erf(x)),
            (Function::Sigmoid, _) => unary!(Heavy, |x| math::sigmoid(x)),
            _ => unreachable!("no link for {function:?}"),
        },
    }
}

/// Ends a chain.
struct Last<B>(PhantomData<B>);

impl<B: Body> Body for Last<B> {
    const ENDS: bool = true;

    #[inline(always)]
    unsafe fn run<V: FloatVector, const WHOLE: bool>(
        link: &Link,
        block: Block,
        vectors: [V; BLOCK],
    ) -> [V; BLOCK] {
        // SAFETY: the contract is the same.
        unsafe { B::run::<V, WHOLE>(link, block, vectors) }
    }
}

trait Unary {
    fn apply<V: FloatVector, const N: usize>(x: Group<V, N>) -> Group<V, N>;
}

/// Applies a function to all the vectors, since that is quicker than asking which are in use.
struct Light<F>(PhantomData<F>);

impl<F: Unary> Body for Light<F> {
    #[inline(always)]
    unsafe fn run<V: FloatVector, const WHOLE: bool>(
        _: &Link,
        _: Block,
        vectors: [V; BLOCK],
    ) -> [V; BLOCK] {
        F::apply(Group(vectors)).0
    }
}

/// Applies a function to four vectors at a time. More would spill AVX2's sixteen registers.
struct Heavy<F>(PhantomData<F>);

impl<F: Unary> Body for Heavy<F> {
    #[inline(always)]
    unsafe fn run<V: FloatVector, const WHOLE: bool>(
        _: &Link,
        block: Block,
        mut vectors: [V; BLOCK],
    ) -> [V; BLOCK] {
        if const { V::IS_RARE } {
            for vector in &mut vectors[..BLOCK.min(block.part.vectors as usize)] {
                [*vector] = F::apply(Group([*vector])).0;
                loop_barrier();
            }
            return vectors;
        }
        let [mut a, mut b, mut c, mut d, mut e, mut f, mut g, mut h] = vectors;
        if block.part.vectors == 1 && V::MASKED_LOADS {
            [a] = F::apply(Group([a])).0;
        } else {
            [a, b, c, d] = F::apply(Group([a, b, c, d])).0;
            if block.part.vectors > 4 {
                [e, f, g, h] = F::apply(Group([e, f, g, h])).0;
            }
        }
        [a, b, c, d, e, f, g, h]
    }
}

/// What a link does with one vector.
trait Visit {
    /// Whether the operand is the same for all the vectors of a row.
    const REPEATS: bool = false;
    /// Whether a row has one condition.
    const IS_BY_ROW: bool = false;

    /// # Safety
    ///
    /// `at` must be valid for `len` lanes of the link's two tiles, which are all the lanes if
    /// `WHOLE`.
    unsafe fn visit<V: FloatVector, const WHOLE: bool>(
        vector: V,
        at: [*mut u8; 2],
        len: usize,
    ) -> V;
}

/// Visits the vectors that are in use.
struct Each<T>(PhantomData<T>);

impl<T: Visit> Body for Each<T> {
    #[inline(always)]
    unsafe fn run<V: FloatVector, const WHOLE: bool>(
        link: &Link,
        block: Block,
        mut vectors: [V; BLOCK],
    ) -> [V; BLOCK] {
        let [first, second] = &link.operands;
        // SAFETY: the block lies within the link's tiles, and each visit is to one of its vectors.
        unsafe {
            let start = [first.at(block), second.at(block)];
            let count = block.part.vectors as usize;
            let at = |vector: usize, apart: [isize; 2]| {
                let bytes = |tile: usize| apart[tile].wrapping_mul(vector as isize);
                [
                    start[0].wrapping_offset(bytes(0)),
                    start[1].wrapping_offset(bytes(1)),
                ]
            };
            if const { V::IS_RARE } {
                let (is_whole, apart) = (count > BLOCK, [first.apart, second.apart]);
                for (position, vector) in vectors[..count.min(BLOCK)].iter_mut().enumerate() {
                    let (position, len) = match position {
                        _ if is_whole => (position, V::LANES),
                        0 => (count - 1, block.part.last.into()),
                        _ => (position - 1, V::LANES),
                    };
                    *vector = T::visit::<V, WHOLE>(*vector, at(position, apart), len);
                    loop_barrier();
                }
                return vectors;
            }
            let mut vector = 0;
            if WHOLE {
                let apart = [
                    if T::REPEATS {
                        0
                    } else {
                        size_of::<V>() as isize
                    },
                    if T::IS_BY_ROW { 0 } else { V::LANES as isize },
                ];
                while vector < BLOCK {
                    vectors[vector] =
                        T::visit::<V, WHOLE>(vectors[vector], at(vector, apart), V::LANES);
                    vector += 1;
                }
                return vectors;
            }
            let apart = [first.apart, second.apart];
            let others = if V::MASKED_LOADS {
                block.part.others.into()
            } else {
                V::LANES
            };
            vectors[0] =
                T::visit::<V, WHOLE>(vectors[0], at(count - 1, apart), block.part.last.into());
            macro_rules! unrolled {
                ($($vector:literal)*) => {$(
                    if count == $vector {
                        return vectors;
                    }
                    vectors[$vector] = T::visit::<V, WHOLE>(vectors[$vector], at($vector - 1, apart), others);
                )*};
            }
            unrolled!(1 2 3 4 5 6 7);
            vectors
        }
    }
}

trait Combination {
    /// Whether a row has one condition.
    const IS_BY_ROW: bool = false;

    /// # Safety
    ///
    /// In a selection, `conditions` must be the address and number of the vector's conditions.
    unsafe fn apply<V: FloatVector>(running: V, operand: V, conditions: (*mut u8, usize)) -> V;
}

/// A selection by a mask of rows, which keeps the running value where the condition is `KEEPS`.
struct ByRow<const KEEPS: bool>;

impl<const KEEPS: bool> Combination for ByRow<KEEPS> {
    const IS_BY_ROW: bool = true;

    #[inline(always)]
    unsafe fn apply<V: FloatVector>(running: V, operand: V, (at, _): (*mut u8, usize)) -> V {
        // SAFETY: the caller's promise.
        let truths = V::splat(Float::of(unsafe { *at }.into()));
        let zero = V::splat(Float::of(0.0));
        match KEEPS {
            true => zero.if_less(truths, running, operand),
            false => zero.if_less(truths, operand, running),
        }
    }
}

struct Combine<F, const REPEATS: bool>(PhantomData<F>);

impl<F: Combination, const REPEATS: bool> Visit for Combine<F, REPEATS> {
    const REPEATS: bool = REPEATS;
    const IS_BY_ROW: bool = F::IS_BY_ROW;

    #[inline(always)]
    unsafe fn visit<V: FloatVector, const WHOLE: bool>(
        vector: V,
        [at, conditions]: [*mut u8; 2],
        len: usize,
    ) -> V {
        // SAFETY: the caller's promise.
        unsafe {
            let operand = if REPEATS {
                V::splat(*at.cast())
            } else {
                V::load_lanes::<WHOLE>(at, len)
            };
            F::apply(vector, operand, (conditions, len))
        }
    }
}

macro_rules! uses {
    ($($name:ident |$vector:ident, $at:ident, $len:tt| $body:expr;)*) => {$(
        struct $name;

        impl Visit for $name {
            #[inline(always)]
            unsafe fn visit<V: FloatVector, const WHOLE: bool>($vector: V, [$at, _]: [*mut u8; 2], $len: usize) -> V {
                $body;
                $vector
            }
        }
    )*};
}

uses! {
    // SAFETY: the caller's promise.
    Store |vector, at, len| unsafe { vector.store_lanes::<WHOLE>(at, len) };
    // SAFETY: a spill has room for a whole block. Whole vectors also forward to loads sooner.
    Spill |vector, at, _| unsafe { vector.store(at) };
    // SAFETY: the caller's promise, and the chain aligns the whole vectors of this link.
    Stream |vector, at, len| unsafe { vector.stream::<WHOLE>(at, len) };
}
