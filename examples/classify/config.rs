//! What a model's config.json says, and the names of its classes.

use std::collections::HashMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::program::Result;
use crate::shown;
use crate::transform::Transform;

const MAX_CLASSES: usize = 1_000_000;

#[derive(Debug, Deserialize)]
pub struct ModelConfig {
    pub num_classes: usize,
    #[serde(rename = "pretrained_cfg")]
    pub transform: Transform,
    /// A list, or a map from the numbers of the classes that have a name.
    #[serde(default)]
    label_names: Value,
    /// Words for names that are codes, such as `n01440764`.
    label_descriptions: Option<HashMap<String, Value>>,
    /// The whole file.
    #[serde(skip)]
    json: Map<String, Value>,
}

impl ModelConfig {
    pub fn read(path: &Path) -> Result<Self> {
        let config = Self::parse(&read_text(path)?);
        config.map_err(|error| format!("cannot use `{}`: {error}", shown(path)).into())
    }

    fn parse(text: &str) -> Result<Self> {
        let json: Map<String, Value> = serde_json::from_str(text)?;
        if json.get("architecture") != Some(&json!("resnet18")) {
            let found = json.get("architecture").unwrap_or(&Value::Null);
            return Err(format!(
                "its `architecture` is {found}, and only timm's \"resnet18\" runs here"
            )
            .into());
        }
        // These would load the same weights into another network.
        let arguments = json.get("model_args").and_then(Value::as_object);
        let pool = json.get_key_value("global_pool");
        for (key, value) in arguments.into_iter().flatten().chain(pool) {
            let is_usual = match key.as_str() {
                "num_classes" | "in_chans" => true,
                "global_pool" => value == "avg",
                _ => key.starts_with("drop_"),
            };
            if !is_usual {
                return Err(format!(
                    "it sets {key:?} to {value}, which a plain ResNet-18 does not"
                )
                .into());
            }
        }
        let config: Self = serde_json::from_str(text)?;
        config.transform.check()?;
        if !(1..=MAX_CLASSES).contains(&config.num_classes) {
            return Err(format!("`num_classes` must be from 1 to {MAX_CLASSES}").into());
        }
        Ok(Self { json, ..config })
    }

    pub fn label(&self, class: usize) -> Option<&str> {
        let names = &self.label_names;
        let name = names
            .get(class)
            .or(names.get(class.to_string()))?
            .as_str()?;
        let description =
            (self.label_descriptions.as_ref()).and_then(|all| all.get(name)?.as_str());
        Some(description.unwrap_or(name))
    }

    /// Takes the names of the classes from a file with one on each line.
    pub fn read_labels(&mut self, path: &Path) -> Result<()> {
        let text = read_text(path)?;
        let lines = text.split(['\n', '\r']).map(str::trim);
        let names = Vec::from_iter(lines.filter(|line| !line.is_empty()));
        let (found, classes) = (names.len(), self.num_classes);
        if found != classes {
            let file = shown(path);
            return Err(format!(
                "`{file}` has {found} lines with a name, but the model has {classes} classes"
            )
            .into());
        }
        (self.label_names, self.label_descriptions) = (json!(names), None);
        Ok(())
    }

    /// The config.json of this model with a head for other classes.
    pub fn with_classes(&self, names: &[String]) -> Value {
        let mut transform = self.json["pretrained_cfg"].clone();
        if let Some(fields) = transform.as_object_mut() {
            fields.retain(|key, _| !key.starts_with("label_"));
            fields.insert("num_classes".into(), names.len().into());
        }
        json!({
            "architecture": "resnet18",
            "num_classes": names.len(),
            "num_features": 512,
            "label_names": names,
            "pretrained_cfg": transform,
        })
    }
}

/// UTF-8, or UTF-16 after a byte order mark.
fn read_text(path: &Path) -> Result<String> {
    let failure =
        |reason: &dyn std::fmt::Display| format!("cannot read `{}`: {reason}", shown(path));
    let bytes = std::fs::read(path).map_err(|error| failure(&error))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed || text.contains('\0') {
        return Err(failure(&"it is not UTF-8 text; save it in that encoding").into());
    }
    Ok(text.into_owned())
}
