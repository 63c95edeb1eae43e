//! Contractions of any number of operands.

use eingraph::{AnyTensor, Result};

use crate::support::{complex, real};

fn shapes(equation: &str) -> Vec<Vec<usize>> {
    let extent = |index: char| match index {
        'u' => 1,
        'z' => 0,
        _ => 2 + index as usize % 2,
    };
    let operands = equation.split("->").next().unwrap().split(',');
    operands.map(|x| x.chars().map(extent).collect()).collect()
}

#[track_caller]
fn check(equation: &str, order: &[(usize, usize)]) {
    let shapes = shapes(equation);
    let shapes: Vec<&[usize]> = shapes.iter().map(Vec::as_slice).collect();
    for case in [real(&shapes), complex(&shapes).symbolic()] {
        let mistake = case.mistake(&|x| AnyTensor::einsum_in_order(equation, x, order));
        assert_eq!(mistake.unwrap(), None, "{equation}");
    }
}

#[test]
fn one_operand() {
    for equation in [
        "->", "ij->ij", "ij->ji", "ijk->kj", "ii->", "ii->i", "iji->j", "jiij->ij", "uu->",
    ] {
        check(equation, &[]);
    }
}

#[test]
fn two_operands() {
    for equation in [
        "ij,jk->ik",
        "bij,bjl->lbi",
        "i,j->ij",
        "i,i->",
        ",ij->ji",
        "ij,kl->i",
        "ii,ij->j",
        "jji,ll->i",
        "iu,uj->iuj",
        "iz,zj->ij",
        "zi,i->z",
        "z,i->i",
    ] {
        check(equation, &[]);
    }
}

#[test]
fn stretched_and_repeated_operands() {
    real(&[&[2, 1, 3], &[1, 2, 1]]).check(|x| AnyTensor::einsum("bij,bij->bi", x));
    real(&[&[2, 1, 2, 3], &[2, 3, 2]]).check(|x| x[0].matmul(&x[1]));
    real(&[&[2, 3], &[3, 2]]).check(|x| x[0].tensordot(&x[1], ([0, 1], [1, 0])));
    (real(&[&[2, 2]]).order(3)).check(|x| AnyTensor::einsum("ij,jk,ki->", &[&x[0]; 3]));
    complex(&[&[2, 2]]).check(|x| AnyTensor::einsum("ij,jk,kl,lm,mn->in", &[&x[0]; 5]));
}

#[test]
fn many_operands() {
    check("ij,jk,kl->il", &[]);
    check("i,i,i,j->i", &[]);
    check("ij,jl,lm,mn,ni->", &[]);
    check("ij,jjl,lb,b,,bu,n->bi", &[]);
    check("a,ab,bd,d,df,f,fh,hb,h,j->dj", &[]);
}

#[test]
fn pinned_orders() {
    check("ij,jk->ik", &[(0, 1)]);
    check("ij,jk,kl->il", &[(0, 2), (0, 1)]);
    check("ii,ij,jb,n->b", &[(2, 3), (0, 1), (1, 0)]);
    check(",,j,z->j", &[(0, 1), (0, 1), (0, 1)]);
}

#[test]
fn only_some_operands_vary() {
    real(&[&[2, 2]]).check(|x| -> Result<_> {
        let fixed = x[0].graph().constant(&[[0.5, -1.0], [0.25, 0.75]])?;
        AnyTensor::einsum(
            "ab,bc,cd,de,ef,fa->",
            &[&fixed, &x[0], &fixed, &fixed, &x[0], &fixed],
        )
    });
}
