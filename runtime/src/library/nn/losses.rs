//! Losses, each the mean over all samples. Classes are along the last axis.
//!
//! Those that take logits are finite wherever the true loss is, and so are their gradients.

crate::graph! {
    /// The mean square of the differences.
    pub fn mse_loss<T: Float>(x: T[...], target: T[...]) -> T[] {
        mean[...](square(x[...] - target[...]))
    }

    /// The mean size of the differences.
    pub fn l1_loss<T: Float>(x: T[...], target: T[...]) -> T[] {
        mean[...](abs(x[...] - target[...]))
    }

    /// Half the square of a difference up to `delta`, and a line beyond.
    pub fn huber_loss<T: Float>(x: T[...], target: T[...], delta: T[] = 1) -> T[] {
        let error = x - target;
        let loss = if abs(error) < delta { error * error / 2 } else { delta * (abs(error) - delta / 2) };
        mean[...](loss[...])
    }

    /// The negative logarithm of the chance that `logits` give each label.
    ///
    /// Samples whose label is `ignore_index` don't count, and any other label out of range fails the run.
    /// `label_smoothing` is the share of the target that is spread over all classes.
    pub fn cross_entropy<T: Float, Label: Integer, C>(
        logits: T[..., C],
        labels: Label[...],
        label_smoothing: T[] = 0,
        ignore_index: Label[] = -100,
    ) -> T[] {
        let log_chance[..., c] = log_softmax[c](logits[..., c]);
        let mut loss = nll_loss(log_chance, labels, ignore_index);
        if label_smoothing > 0 {
            let spread[...] = -mean[c](log_chance[..., c]);
            loss = (1 - label_smoothing) * loss + label_smoothing * mean_where(labels != ignore_index, spread);
        }
        loss
    }

    /// [`cross_entropy()`] for what are the logarithms of chances already.
    pub fn nll_loss<T: Float, Label: Integer, C>(
        log_chance: T[..., C],
        labels: Label[...],
        ignore_index: Label[] = -100,
    ) -> T[] {
        let counts = labels != ignore_index;
        let loss[...] = if counts[...] { -log_chance[..., labels[...]] } else { 0 };
        mean_where(counts, loss)
    }

    /// [`cross_entropy()`] for a target that gives each class a chance.
    pub fn soft_cross_entropy<T: Float, C>(logits: T[..., C], target: T[..., C]) -> T[] {
        let log_chance[..., c] = log_softmax[c](logits[..., c]);
        -mean[...](sum[c](weighted(target, log_chance)[..., c]))
    }

    /// The cross entropy of independent choices between two, where `target` is the chance of a yes.
    /// `pos_weight` scales the loss of a missed yes.
    pub fn binary_cross_entropy_with_logits<T: Float>(logits: T[...], target: T[...], pos_weight: T[...] = 1) -> T[] {
        let loss = weighted(pos_weight * target, softplus(-logits)) + weighted(1 - target, softplus(logits));
        mean[...](loss[...])
    }

    /// The Kullback-Leibler divergence from `target` to the chances with these logarithms. It is PyTorch's with
    /// `reduction="batchmean"`.
    pub fn kl_div<T: Float, C>(log_chance: T[..., C], target: T[..., C]) -> T[] {
        let terms = if target == 0 { 0 } else { target * (log(target) - log_chance) };
        mean[...](sum[c](terms[..., c]))
    }

    /// A product in which a weight of 0 cancels an infinity.
    fn weighted<T: Float>(weight: T[...], x: T[...]) -> T[...] {
        if weight == 0 & isinf(x) { 0 } else { weight * x }
    }

    fn mean_where<T: Float>(counts: bool[...], x: T[...]) -> T[] {
        sum[...](if counts[...] { x[...] } else { 0 }) / sum[...](counts[...] as i64) as T
    }
}
