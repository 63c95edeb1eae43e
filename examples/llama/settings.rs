//! The JSON files beside a model's weights. A key that is missing or null gives `None`, and an error
//! names the file and the key.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

#[derive(Debug, Default)]
pub struct Settings {
    file: PathBuf,
    /// The keys of the tables around these, each with a dot.
    prefix: String,
    values: Map<String, Value>,
}

type Setting<T> = Result<Option<T>, String>;

impl Settings {
    pub fn read(file: &Path) -> Result<Self, String> {
        let fault = |error: String| format!("cannot read `{}`: {error}", file.display());
        let text = std::fs::read_to_string(file).map_err(|error| fault(error.to_string()))?;
        let values = serde_json::from_str(text.trim_start_matches('\u{feff}'));
        Ok(Self {
            file: file.into(),
            prefix: String::new(),
            values: values.map_err(|error| fault(error.to_string()))?,
        })
    }

    pub fn has(&self, key: &str) -> bool {
        self.values.get(key).is_some_and(|value| !value.is_null())
    }

    pub fn flag(&self, key: &str) -> Setting<bool> {
        self.get(key, "true or false", Value::as_bool)
    }

    pub fn text(&self, key: &str) -> Setting<&str> {
        self.get(key, "a string", Value::as_str)
    }

    /// One of the `known` strings.
    pub fn choice(&self, key: &str, known: &[&str]) -> Setting<&str> {
        let wanted = format!("one that is implemented: {}", known.join(", "));
        self.get(key, &wanted, |value| {
            value.as_str().filter(|text| known.contains(text))
        })
    }

    pub fn count(&self, key: &str) -> Setting<usize> {
        let convert = |value: &Value| Some(id(value).filter(|&n| n > 0)? as usize);
        self.get(key, "a whole number from 1 to 4294967295", convert)
    }

    pub fn number(&self, key: &str) -> Setting<f32> {
        let convert = |value: &Value| Some(value.as_f64()? as f32).filter(|&x| x > 0.0);
        self.get(key, "a number above 0", convert)
    }

    pub fn ids(&self, key: &str) -> Setting<Vec<u32>> {
        self.get(key, "a token id or a list of them", |value| match value {
            Value::Array(list) => list.iter().map(id).collect(),
            one => Some(vec![id(one)?]),
        })
    }

    /// The distinct values of all keys. Each must name a file without leaving its folder.
    pub fn file_names(&self) -> Result<BTreeSet<&str>, String> {
        let is_plain = |name: &&str| Path::new(name).file_name() == Some(name.as_ref());
        let name = |key: &String| {
            self.get(key, "a file's name", |value| {
                value.as_str().filter(is_plain)
            })
            .transpose()
        };
        self.values.keys().filter_map(name).collect()
    }

    /// An empty table counts as missing.
    pub fn table(&self, key: &str) -> Setting<Self> {
        let values = self.get(key, "a table", Value::as_object)?;
        Ok(values
            .filter(|values| !values.is_empty())
            .map(|values| Self {
                file: self.file.clone(),
                prefix: format!("{}{key}.", self.prefix),
                values: values.clone(),
            }))
    }

    pub fn fault(&self, key: &str, fault: &str) -> String {
        format!(
            "`{}{key}` in `{}` {fault}",
            self.prefix,
            self.file.display()
        )
    }

    fn get<'a, T>(
        &'a self,
        key: &str,
        wanted: &str,
        convert: impl Fn(&'a Value) -> Option<T>,
    ) -> Setting<T> {
        let checked = |value| {
            convert(value)
                .ok_or_else(|| self.fault(key, &format!("is {value}, but must be {wanted}")))
        };
        self.values
            .get(key)
            .filter(|value| !value.is_null())
            .map(checked)
            .transpose()
    }
}

fn id(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}
