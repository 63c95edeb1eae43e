//! What each link of a chain does to the vectors that pass through it.

#![allow(unsafe_code)]

use std::marker::PhantomData;

use eingraph_ir::Function;

use super::chain::{BLOCK, Block, Body, Erased, Link, Linked};
use super::{keep_rolled, memory};
use crate::math::{self, Group, Lanes};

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
    /// Stores past the cache, and needs a [`fence`](super::fence). A chain has at most one.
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
/// the operand are one repeated element.
pub(super) fn functions<L: Lanes, I: Linked>(
    action: Action,
    repeats: bool,
    is_last: bool,
) -> [Erased; 2] {
    fn both<L: Lanes, I: Linked, B: Body>() -> [Erased; 2] {
        if const { L::IS_RARE } {
            one::<L, I, B>()
        } else {
            [I::link::<L, B, true>(), I::link::<L, B, false>()]
        }
    }
    fn one<L: Lanes, I: Linked, B: Body>() -> [Erased; 2] {
        [I::link::<L, B, false>(); 2]
    }
    macro_rules! combine {
        (|$running:tt, $operand:tt $(, $conditions:ident, $len:ident)?| $result:expr) => {{
            struct Formula;
            impl Combination for Formula {
                #[inline(always)]
                unsafe fn apply<L: Lanes>($running: L, $operand: L, _at: (*mut u8, usize)) -> L {
                    $(let ($conditions, $len) = _at;)?
                    $result
                }
            }
            match repeats {
                true => both::<L, I, Each<Combine<Formula, true>>>(),
                false => both::<L, I, Each<Combine<Formula, false>>>(),
            }
        }};
    }
    macro_rules! unary {
        ($body:ident, |$x:ident| $result:expr) => {{
            struct Formula;
            impl Unary for Formula {
                #[inline(always)]
                fn apply<L: Lanes, const N: usize>($x: Group<L, N>) -> Group<L, N> {
                    $result
                }
            }
            one::<L, I, $body<Formula>>()
        }};
    }
    match action {
        Action::Store if is_last => both::<L, I, Last<Each<Store>>>(),
        Action::Stream if is_last => both::<L, I, Last<Each<Stream>>>(),
        _ if is_last => unreachable!("a chain ends with a store"),
        Action::Prefetch => unreachable!("a prefetch is not a link"),
        Action::Load => combine!(|_, b| b),
        Action::Square => unary!(Light, |x| x * x),
        Action::Store => both::<L, I, Each<Store>>(),
        Action::Spill => both::<L, I, Each<Spill>>(),
        Action::Stream => both::<L, I, Each<Stream>>(),
        Action::Apply { function, position } => match (function, position) {
            (Function::Add, _) => combine!(|a, b| a.add(b)),
            (Function::Mul, _) => combine!(|a, b| a.mul(b)),
            (Function::Sub, 0) => combine!(|a, b| a.sub(b)),
            (Function::Sub, _) => combine!(|a, b| b.sub(a)),
            (Function::Div, 0) => combine!(|a, b| a.div(b)),
            (Function::Div, _) => combine!(|a, b| b.div(a)),
            (Function::Maximum, _) => combine!(|a, b| a.maximum(b)),
            (Function::Minimum, _) => combine!(|a, b| a.minimum(b)),
            (Function::Select, 1) => combine!(|a, b, at, len| {
                // SAFETY: `Combination::apply` is promised these conditions.
                unsafe { L::choose(at, len, a, b) }
            }),
            (Function::Select, _) => combine!(|a, b, at, len| {
                // SAFETY: `Combination::apply` is promised these conditions.
                unsafe { L::choose(at, len, b, a) }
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
    unsafe fn run<L: Lanes>(link: &Link, block: Block, vectors: [L; BLOCK]) -> [L; BLOCK] {
        // SAFETY: the contract is the same.
        unsafe { B::run(link, block, vectors) }
    }
}

trait Unary {
    fn apply<L: Lanes, const N: usize>(x: Group<L, N>) -> Group<L, N>;
}

/// Applies a function to all the vectors, since that is quicker than asking which are in use.
struct Light<F>(PhantomData<F>);

impl<F: Unary> Body for Light<F> {
    #[inline(always)]
    unsafe fn run<L: Lanes>(_: &Link, _: Block, vectors: [L; BLOCK]) -> [L; BLOCK] {
        F::apply(Group(vectors)).0
    }
}

/// Applies a function to four vectors at a time. More would spill AVX2's sixteen registers.
struct Heavy<F>(PhantomData<F>);

impl<F: Unary> Body for Heavy<F> {
    #[inline(always)]
    unsafe fn run<L: Lanes>(_: &Link, block: Block, mut vectors: [L; BLOCK]) -> [L; BLOCK] {
        if const { L::IS_RARE } {
            for vector in &mut vectors[..BLOCK.min(block.part.vectors as usize)] {
                [*vector] = F::apply(Group([*vector])).0;
                keep_rolled();
            }
            return vectors;
        }
        let [mut a, mut b, mut c, mut d, mut e, mut f, mut g, mut h] = vectors;
        if block.part.vectors == 1 && L::HAS_MASKS {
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

    /// # Safety
    ///
    /// `at` must be valid for `len` lanes of the link's two tiles.
    unsafe fn visit<L: Lanes>(vector: L, at: [*mut u8; 2], len: usize) -> L;
}

/// Visits the vectors that are in use.
struct Each<V>(PhantomData<V>);

impl<V: Visit> Body for Each<V> {
    #[inline(always)]
    unsafe fn run<L: Lanes>(link: &Link, block: Block, mut vectors: [L; BLOCK]) -> [L; BLOCK] {
        let [first, second] = &link.operands;
        // SAFETY: the block lies within the link's tiles, and each visit is to one of its vectors.
        unsafe {
            let (count, start) = (
                block.part.vectors as usize,
                [first.at(block), second.at(block)],
            );
            let at = |vector: usize, apart: [isize; 2]| {
                let bytes = |tile: usize| apart[tile].wrapping_mul(vector as isize);
                [
                    start[0].wrapping_offset(bytes(0)),
                    start[1].wrapping_offset(bytes(1)),
                ]
            };
            if const { L::IS_RARE } {
                let (is_whole, apart) = (count > BLOCK, [first.apart, second.apart]);
                for (position, vector) in vectors[..count.min(BLOCK)].iter_mut().enumerate() {
                    let (position, len) = match position {
                        _ if is_whole => (position, L::LEN),
                        0 => (count - 1, block.part.last.into()),
                        _ => (position - 1, L::LEN),
                    };
                    *vector = V::visit(*vector, at(position, apart), len);
                    keep_rolled();
                }
                return vectors;
            }
            let mut vector = 0;
            if block.is_whole {
                let apart = [
                    if V::REPEATS {
                        0
                    } else {
                        size_of::<L>() as isize
                    },
                    L::LEN as isize,
                ];
                while vector < BLOCK {
                    vectors[vector] = V::visit(vectors[vector], at(vector, apart), L::LEN);
                    vector += 1;
                }
                return vectors;
            }
            let apart = [first.apart, second.apart];
            let others = if L::HAS_MASKS {
                block.part.others.into()
            } else {
                L::LEN
            };
            vectors[0] = V::visit(vectors[0], at(count - 1, apart), block.part.last.into());
            macro_rules! unrolled {
                ($($vector:literal)*) => {$(
                    if count == $vector {
                        return vectors;
                    }
                    vectors[$vector] = V::visit(vectors[$vector], at($vector - 1, apart), others);
                )*};
            }
            unrolled!(1 2 3 4 5 6 7);
            vectors
        }
    }
}

trait Combination {
    /// # Safety
    ///
    /// In a selection, `conditions` must be the address and number of the vector's conditions.
    unsafe fn apply<L: Lanes>(running: L, operand: L, conditions: (*mut u8, usize)) -> L;
}

struct Combine<F, const REPEATS: bool>(PhantomData<F>);

impl<F: Combination, const REPEATS: bool> Visit for Combine<F, REPEATS> {
    const REPEATS: bool = REPEATS;

    #[inline(always)]
    unsafe fn visit<L: Lanes>(vector: L, [at, conditions]: [*mut u8; 2], len: usize) -> L {
        // SAFETY: the caller's promise.
        unsafe {
            let operand = if REPEATS {
                L::splat(*at.cast())
            } else {
                L::load(at, len)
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
            unsafe fn visit<L: Lanes>($vector: L, [$at, _]: [*mut u8; 2], $len: usize) -> L {
                $body;
                $vector
            }
        }
    )*};
}

uses! {
    // SAFETY: the caller's promise.
    Store |vector, at, len| unsafe { vector.store(at, len) };
    // SAFETY: a spill has room for a whole block. Whole vectors also forward to loads sooner.
    Spill |vector, at, _| unsafe { vector.store(at, L::LEN) };
    // SAFETY: the caller's promise, and the chain aligns the whole vectors of this link.
    Stream |vector, at, len| unsafe { memory::stream_lanes(vector, at, len) };
}
