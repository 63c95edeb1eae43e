//! Contractions whose equation is known only at run time.

use eingraph::ndarray::array;
use eingraph::{
    Config, ContractionOrder, Effort, Result, contract, contraction_order, einsum, tensordot,
};

#[test]
fn arrays_contract_at_once() -> Result<()> {
    let a = array![[1, 2], [3, 4]];
    let operands = [a.view().into_dyn(), a.t().into_dyn()];
    let gram = array![[5, 11], [11, 25]].into_dyn();
    assert_eq!(einsum("ij,jk->ik", &operands)?, gram);
    assert_eq!(
        contract(&operands, &[vec![7, 8], vec![8, 9]], &[7, 9])?,
        gram
    );
    assert_eq!(tensordot(&a, &a.t(), 1)?, gram);
    assert_eq!(tensordot(&a, &a, [1])?, gram);
    assert_eq!(tensordot(&a, &a, vec![vec![-1], vec![1]])?, gram);
    assert_eq!(tensordot(&a, &a, ())?.ndim(), 4);
    Ok(())
}

#[test]
fn an_order_is_searched_for() -> Result<()> {
    for effort in [Effort::Quick, Effort::Normal, Effort::Thorough] {
        let (labels, config) = (
            [vec![0, 1], vec![1, 2], vec![2]],
            Config::default().effort(effort),
        );
        let order: ContractionOrder = contraction_order(&labels, &[0], &[10; 3], &config)?;
        assert_eq!(
            (order.pairs().len(), order.cost(), order.peak()),
            (2, 200.0, 10.0)
        );
    }
    Ok(())
}
