//! Rotary positions, and the ways in which a model slows them to read more than it was first trained on.

use std::f32::consts::TAU;

use ndarray::Array1;

use super::settings::Settings;

#[derive(Debug)]
pub struct Rope {
    theta: f32,
    /// How many times a slowed pair of features turns more slowly.
    factor: f32,
    slowed: Slowed,
    /// What the scores of attention are multiplied by.
    pub gain: f32,
}

/// The last two slow the pairs that turn fewer than `few` times in the `trained` context, keep those that
/// turn more than `many` times, and blend those between.
#[derive(Debug)]
enum Slowed {
    All,
    /// Blends by the number of turns.
    Llama3 {
        trained: f32,
        few: f32,
        many: f32,
    },
    /// Blends by the index of the pair, by default between whole ones.
    Yarn {
        trained: f32,
        few: f32,
        many: f32,
        rounds: bool,
    },
}

impl Rope {
    pub fn read(config: &Settings, context: usize) -> Result<Self, String> {
        // Before version 5, transformers wrote `rope_scaling`, and had `rope_theta` beside it.
        let table = config
            .table("rope_scaling")?
            .or(config.table("rope_parameters")?);
        let table = table.unwrap_or_default();
        let either = |key| Ok::<_, String>(table.number(key)?.or(config.number(key)?));
        let needed = |key| {
            table
                .number(key)?
                .ok_or_else(|| table.fault(key, "is missing"))
        };
        if either("partial_rotary_factor")?.is_some_and(|share| share != 1.0) {
            return Err(config.fault("partial_rotary_factor", "is implemented only for 1"));
        }
        let key = "original_max_position_embeddings";
        let trained = config.count(key)?.or(table.count(key)?).unwrap_or(context) as f32;

        let theta = either("rope_theta")?.unwrap_or(1e4);
        let mut rope = Self {
            theta,
            factor: 1.0,
            slowed: Slowed::All,
            gain: 1.0,
        };
        let key = if table.has("rope_type") {
            "rope_type"
        } else {
            "type"
        };
        match table.choice(key, &["default", "linear", "dynamic", "llama3", "yarn"])? {
            Some("linear") => rope.factor = needed("factor")?,
            Some("llama3") => {
                let (few, many) = (needed("low_freq_factor")?, needed("high_freq_factor")?);
                if many < few {
                    return Err(table.fault("high_freq_factor", "is less than `low_freq_factor`"));
                }
                rope.factor = needed("factor")?;
                rope.slowed = Slowed::Llama3 { trained, few, many };
            }
            Some("yarn") => {
                rope.factor = table.number("factor")?.unwrap_or(context as f32 / trained);
                rope.slowed = Slowed::Yarn {
                    trained,
                    few: table.number("beta_slow")?.unwrap_or(1.0),
                    many: table.number("beta_fast")?.unwrap_or(32.0),
                    rounds: table.flag("truncate")?.unwrap_or(true),
                };
                let growth = |rate: f32| 1.0 + 0.1 * rate * rope.factor.max(1.0).ln();
                let rates = table.number("mscale")?.zip(table.number("mscale_all_dim")?);
                let usual = rates.map_or(growth(1.0), |(over, under)| growth(over) / growth(under));
                // The factor is for both the queries and the keys.
                rope.gain = table.number("attention_factor")?.unwrap_or(usual).powi(2);
            }
            // `dynamic` scales only past the context, where we stop.
            _ => {}
        }
        Ok(rope)
    }

    /// The angle that each pair of `width` features turns from one position to the next. It is computed in
    /// `f32`, as in transformers, since late positions magnify its rounding.
    pub fn frequencies(&self, width: usize) -> Array1<f32> {
        let pairs = (width / 2) as f32;
        Array1::range(0.0, pairs, 1.0).mapv(|pair| {
            let plain = 1.0 / self.theta.powf(pair / pairs);
            let kept = match self.slowed {
                Slowed::All => 0.0,
                Slowed::Llama3 { trained, few, many } => ramp(trained / (TAU / plain), few, many),
                Slowed::Yarn {
                    trained,
                    few,
                    many,
                    rounds,
                } => {
                    let turning = |turns: f32| pairs * (trained / (turns * TAU)).log(self.theta);
                    let (first, last) = match rounds {
                        true => (turning(many).floor(), turning(few).ceil()),
                        false => (turning(many), turning(few)),
                    };
                    1.0 - ramp(pair, first.max(0.0), last.min(2.0 * pairs - 1.0))
                }
            };
            (1.0 - kept) * plain / self.factor + kept * plain
        })
    }
}

/// 0 at `from`, 1 at `to`, and level beyond them.
fn ramp(x: f32, from: f32, to: f32) -> f32 {
    if x == from {
        0.0
    } else {
        ((x - from) / (to - from)).clamp(0.0, 1.0)
    }
}
