//! Chooses a token from its logits.

use fastrand::Rng;

#[derive(Debug)]
pub struct Sampler {
    /// At 0 the likeliest token is taken.
    pub temperature: f64,
    /// Draws from the fewest likeliest tokens that have this chance together.
    pub top_p: f64,
    pub random: Rng,
}

impl Sampler {
    /// `None` if a logit is not finite.
    pub fn choose(&mut self, logits: &[f32]) -> Option<u32> {
        let best = likeliest(logits)?;
        if self.temperature == 0.0 {
            return Some(best);
        }
        let weight = |&logit| (f64::from(logit - logits[best as usize]) / self.temperature).exp();
        let mut tokens: Vec<(u32, f64)> = (0..).zip(logits.iter().map(weight)).collect();
        let total = |tokens: &[(u32, f64)]| tokens.iter().map(|(_, weight)| weight).sum::<f64>();
        if self.top_p < 1.0 {
            tokens.sort_by(|a, b| b.1.total_cmp(&a.1));
            tokens.truncate(passing(&tokens, self.top_p * total(&tokens)) + 1);
        }
        Some(tokens[passing(&tokens, self.random.f64() * total(&tokens))].0)
    }
}

/// The first of the greatest logits, if all are finite.
pub fn likeliest(logits: &[f32]) -> Option<u32> {
    let better = |best: (u32, f32), (id, &logit): (u32, &f32)| {
        (logit.is_finite()).then_some(if logit > best.1 { (id, logit) } else { best })
    };
    Some((0..).zip(logits).try_fold((0, f32::MIN), better)?.0)
}

/// The place at which the running sum of the weights passes `level`.
fn passing(tokens: &[(u32, f64)], mut level: f64) -> usize {
    let place = tokens.iter().position(|(_, weight)| {
        level -= weight;
        level < 0.0
    });
    place.unwrap_or(tokens.len() - 1)
}
