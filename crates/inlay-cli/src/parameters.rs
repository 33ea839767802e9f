//! `--param NAME=VALUE` and `--property KEY=VALUE`

use std::collections::BTreeMap;

use inlay_datafusion::StatementBuilder;

use crate::failure::Failure;

/// Values by their names, which are without the `$`.
pub(crate) struct Parameters(BTreeMap<String, String>);

impl Parameters {
    /// No message repeats a value, since that may be a secret.
    pub(crate) fn parse(texts: &[String]) -> Result<Self, Failure> {
        let mut all = BTreeMap::new();
        for text in texts {
            let is_name = |name: &str| {
                !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_')
            };
            let Some((name, value)) = text.split_once('=').filter(|(name, _)| is_name(name)) else {
                return Err(Failure::usage(
                    "--param takes NAME=VALUE, where the name has only letters, digits and underscores, as in day=2026-08-15",
                ));
            };
            if all.insert(name.to_owned(), value.to_owned()).is_some() {
                return Err(Failure::usage(format!("--param gives {name} twice")));
            }
        }
        Ok(Self(all))
    }

    pub(crate) fn bind<'a>(&self, statement: StatementBuilder<'a>) -> StatementBuilder<'a> {
        (self.iter()).fold(statement, |statement, (name, value)| {
            statement.bind_named(name, value)
        })
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        (self.0.iter()).map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

pub(crate) fn properties(texts: &[String]) -> Result<Vec<(&str, &str)>, Failure> {
    let pairs: Option<_> = texts.iter().map(|text| text.split_once('=')).collect();
    pairs.ok_or_else(|| Failure::usage("--property takes KEY=VALUE"))
}
