//! Losses. Each is the mean over all samples, unless its name says otherwise. Classes are along the last axis.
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
    /// `label_smoothing` is the share of the target that is spread over all classes. In the mean, each sample
    /// has the `weight` of its label.
    pub fn cross_entropy<T: Float, Label: Integer, C>(
        logits: T[..., C],
        labels: Label[...],
        label_smoothing: T[] = 0,
        ignore_index: Label[] = -100,
        weight: T[C] = 1,
    ) -> T[] {
        let loss = cross_entropy_per_sample(logits, labels, label_smoothing, ignore_index, weight);
        sum[...](loss[...]) / sum[...](weight_of(classes(labels, ignore_index, C), weight)[...])
    }

    /// The terms that [`cross_entropy()`] adds up, as with PyTorch's `reduction="none"`.
    pub fn cross_entropy_per_sample<T: Float, Label: Integer, C>(
        logits: T[..., C],
        labels: Label[...],
        label_smoothing: T[] = 0,
        ignore_index: Label[] = -100,
        weight: T[C] = 1,
    ) -> T[...] {
        let is_share = label_smoothing >= 0 & label_smoothing <= 1;
        let share = ensure(label_smoothing, is_share, "`label_smoothing` must be from 0 to 1");
        let class = classes(labels, ignore_index, C);
        let log_chance[..., c] = log_softmax[c](logits[..., c]);
        let mut loss = -weight_of(class, weight) * picked(log_chance, class);
        if share > 0 {
            let spread[...] = if class[...] >= 0 { -mean[c](weight[c] * log_chance[..., c]) } else { 0 };
            loss = (1 - share) * loss + share * spread;
        }
        loss
    }

    /// [`cross_entropy()`] for what are the logarithms of chances already.
    pub fn nll_loss<T: Float, Label: Integer, C>(
        log_chance: T[..., C],
        labels: Label[...],
        ignore_index: Label[] = -100,
        weight: T[C] = 1,
    ) -> T[] {
        let class = classes(labels, ignore_index, C);
        let each = weight_of(class, weight);
        -sum[...](each[...] * picked(log_chance, class)[...]) / sum[...](each[...])
    }

    /// The labels, with -1 for those that are ignored.
    fn classes<Label: Integer>(labels: Label[...], ignored: Label[], C: usize) -> Label[...] {
        let is_sound = labels == ignored | labels >= 0 & labels < C;
        let class = if labels == ignored { -1 } else { labels };
        ensure(class, all[...](is_sound[...]), "a label is neither `ignore_index` nor from 0 up to the number of classes")
    }

    fn weight_of<T: Float, Label: Integer, C>(class: Label[...], weight: T[C]) -> T[...] {
        let each[...] = if class[...] >= 0 { weight[clamp(class[...], 0, C - 1)] } else { 0 };
        each
    }

    /// With this rule, the backward pass needs no scatter, and no mask of the ignored samples.
    #[grad = one_hot]
    fn picked<T: Float, Label: Integer, C>(x: T[..., C], class: Label[...]) -> T[...] {
        let y[...] = if class[...] >= 0 { x[..., clamp(class[...], 0, C - 1)] } else { 0 };
        y
    }

    fn one_hot<T: Float, Label: Integer, C>(x: T[..., C], class: Label[...], y: T[...], dy: T[...]) -> T[..., C] {
        let dx[..., c: C] = if class[...] == c { dy[...] } else { 0 };
        dx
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
}
