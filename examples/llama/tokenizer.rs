//! A model's tokenizer, as the `AutoTokenizer` of transformers 5 builds it.

use std::path::Path;

use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::metaspace::{Metaspace, PrependScheme};
use tokenizers::{ModelWrapper, NormalizerWrapper, Tokenizer};

use crate::program::Result;
use crate::settings::Settings;
use crate::{hub, text};

pub fn load(model: &Path) -> Result<Tokenizer> {
    let mut tokenizer = text::tokenizer(model)?;
    let Some(file) = hub::find(model, "tokenizer_config.json")? else {
        return Ok(tokenizer);
    };
    let config = Settings::read(&file)?;
    let class = config.text("tokenizer_class")?.unwrap_or_default();
    let adds_space = config.flag("add_prefix_space")?;
    let is_sentencepiece =
        matches!(tokenizer.get_model(), ModelWrapper::BPE(bpe) if bpe.byte_fallback);

    // These two classes split a text in their own way, whatever tokenizer.json says.
    match class.trim_end_matches("Fast") {
        "GPT2Tokenizer" => {
            let split = ByteLevel::new(adds_space.unwrap_or(false), true, true);
            tokenizer.with_pre_tokenizer(Some(split))
        }
        "LlamaTokenizer" if is_sentencepiece => {
            let scheme = match (adds_space, config.flag("legacy")?) {
                (Some(false), _) => PrependScheme::Never,
                (_, Some(true)) => PrependScheme::Always,
                _ => PrependScheme::First,
            };
            tokenizer.with_pre_tokenizer(Some(Metaspace::new('▁', scheme, false)))
        }
        _ => return Ok(tokenizer),
    };
    tokenizer.with_normalizer(None::<NormalizerWrapper>)?;
    Ok(tokenizer)
}
