//! Keeps passwords, keys and tokens out of messages.

use std::collections::BTreeMap;
use std::fmt;

/// Settings of a catalog or a store. Some are secrets, so only their names are ever shown.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Properties(pub BTreeMap<String, String>);

impl Properties {
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.0
            .get(key)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    pub(crate) fn is_true(&self, key: &str) -> bool {
        self.get(key)
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// These, with the other's values where both have one.
    pub(crate) fn under(&self, other: &Self) -> Self {
        Self(self.0.clone().into_iter().chain(other.0.clone()).collect())
    }

    /// The text without the value of any secret among these. A server may echo what it was sent.
    pub(crate) fn hidden_in(&self, text: &str) -> String {
        let is_secret = |key: &str| {
            let words = [
                "secret",
                "token",
                "credential",
                "password",
                "_key",
                "-key",
                ".key",
                "header.",
            ];
            words.iter().any(|word| key.to_lowercase().contains(word))
        };
        let secrets = self.0.iter().filter(|(key, _)| is_secret(key));
        // A credential is an id and a secret, and a header often a scheme and a token.
        let parts = secrets
            .flat_map(|(_, value)| [value, value.rsplit([':', ' ']).next().unwrap_or(value)]);
        parts.fold(text.to_owned(), |text, secret| hide(&text, secret))
    }
}

/// The text with a secret blanked out, as it is and as a URL or a form has it.
pub(crate) fn hide(text: &str, secret: &str) -> String {
    if secret.len() < 4 {
        return text.to_owned();
    }
    let encoded: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    text.replace(secret, "***").replace(&encoded, "***")
}

impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Properties {
    fn from_iter<T: IntoIterator<Item = (K, V)>>(pairs: T) -> Self {
        Self(
            pairs
                .into_iter()
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_hidden_in_any_spelling_and_other_values_are_not() {
        let of = Properties::from_iter([("credential", "me:a/b+c"), ("s3.region", "north")]);
        assert_eq!(
            of.hidden_in("a/b+c or a%2Fb%2Bc in north"),
            "*** or *** in north"
        );
        assert_eq!(format!("{of:?}"), r#"{"credential", "s3.region"}"#);
    }
}
