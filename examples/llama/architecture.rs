//! A model's config.json, read as transformers reads it. What would need another model is refused.

use std::path::Path;

use super::rope::Rope;
use super::settings::Settings;

#[derive(Debug)]
pub struct Architecture {
    pub words: usize,
    pub width: usize,
    pub inner: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub head_width: usize,
    pub layers: usize,
    /// The most tokens that the model can read.
    pub context: usize,
    pub has_attention_bias: bool,
    pub has_mlp_bias: bool,
    pub is_tied: bool,
    pub eps: f32,
    pub rope: Rope,
}

impl Architecture {
    pub fn read(file: &Path) -> Result<Self, String> {
        let config = Settings::read(file)?;
        config.choice("model_type", &["llama"])?;
        config.choice("hidden_act", &["silu", "swish"])?;
        if config.table("quantization_config")?.is_some() {
            return Err(config.fault("quantization_config", "is not implemented"));
        }

        let width = config.count("hidden_size")?.unwrap_or(4096);
        let heads = config.count("num_attention_heads")?.unwrap_or(32);
        let key_heads = config.count("num_key_value_heads")?.unwrap_or(heads);
        if heads % key_heads != 0 {
            let fault = format!("is {key_heads}, which does not divide the {heads} heads");
            return Err(config.fault("num_key_value_heads", &fault));
        }
        let head_width = config.count("head_dim")?.unwrap_or(width / heads);
        if head_width == 0 || head_width % 2 != 0 {
            let fault =
                format!("comes to {head_width}, but rotary positions turn pairs of features");
            return Err(config.fault("head_dim", &fault));
        }
        let context = config.count("max_position_embeddings")?.unwrap_or(2048);
        Ok(Self {
            words: config.count("vocab_size")?.unwrap_or(32000),
            width,
            inner: config.count("intermediate_size")?.unwrap_or(11008),
            heads,
            key_heads,
            head_width,
            layers: config.count("num_hidden_layers")?.unwrap_or(32),
            context,
            has_attention_bias: config.flag("attention_bias")?.unwrap_or(false),
            has_mlp_bias: config.flag("mlp_bias")?.unwrap_or(false),
            is_tied: config.flag("tie_word_embeddings")?.unwrap_or(false),
            eps: config.number("rms_norm_eps")?.unwrap_or(1e-6),
            rope: Rope::read(&config, context)?,
        })
    }
}
