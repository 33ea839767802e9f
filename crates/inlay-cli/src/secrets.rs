//! What is kept out of the history and the log.

use std::cmp::Reverse;

use crate::words::{Kind, pieces};

const SECRET_WORDS: [&str; 7] = [
    "secret",
    "password",
    "token",
    "credential",
    "access_key",
    "access-key",
    "sig=",
];

/// A message cuts a long value after this many characters.
const SHOWN_OF_A_VALUE: usize = 60;

fn strings(sql: &str) -> impl Iterator<Item = &str> {
    let strings = pieces(sql).filter(|(kind, _)| *kind == Kind::String);
    strings.map(|(_, string)| string.trim_matches('\''))
}

/// Only within quotes, so that a column named `token` costs no history.
pub(crate) fn has_secret(sql: &str) -> bool {
    strings(sql).any(|string| {
        let string = string.to_lowercase();
        let has_password = string
            .split_once("://")
            .and_then(|(_, rest)| rest.split_once('@'))
            .is_some_and(|(user, _)| user.contains(':'));
        has_password || SECRET_WORDS.iter().any(|word| string.contains(word))
    })
}

/// Texts that messages are not to repeat, each with what stands in its place. The longest is first.
#[derive(Debug, Clone)]
pub(crate) struct Hidden(Vec<(String, String)>);

impl Hidden {
    pub(crate) const NOTHING: Self = Self(Vec::new());

    /// Hides a value as it is, and as SQL, Rust and a short message would spell it.
    pub(crate) fn add(&mut self, value: &str, stand_in: &str) {
        let spellings = [
            value.to_owned(),
            value.trim().to_owned(),
            value.replace('\'', "''"),
            value.escape_debug().to_string(),
            value.chars().take(SHOWN_OF_A_VALUE).collect(),
        ];
        let spellings = spellings.into_iter().filter(|text| !text.trim().is_empty());
        (self.0).extend(spellings.map(|text| (text, stand_in.to_owned())));
        self.0.sort_by_key(|(text, _)| Reverse(text.len()));
    }

    /// Hides all strings of a statement that seems to have a secret, since one may name it and the next be it.
    pub(crate) fn add_secrets_of(&mut self, sql: &str) {
        if has_secret(sql) {
            strings(sql).for_each(|string| self.add(string, "***"));
        }
    }

    /// A text counts only where it is no part of a longer word, so that the value `1` leaves `line 17` alone.
    pub(crate) fn blank_out(&self, message: &str) -> String {
        let (mut shown, mut rest, mut last) = (String::new(), message, ' ');
        while let Some(next) = rest.chars().next() {
            let is_here = |(text, _): &&(String, String)| {
                rest.strip_prefix(text).is_some_and(|after| {
                    let goes_on = text.ends_with(char::is_alphanumeric)
                        && after.starts_with(char::is_alphanumeric);
                    !(goes_on || last.is_alphanumeric() && next.is_alphanumeric())
                })
            };
            let own = &rest[..next.len_utf8()];
            let (text, stand_in) = self
                .0
                .iter()
                .find(is_here)
                .map_or((own, own), |(text, stand_in)| (text, stand_in));
            shown.push_str(stand_in);
            (rest, last) = (
                &rest[text.len()..],
                text.chars().next_back().unwrap_or(next),
            );
        }
        shown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_hidden_in_each_spelling_but_not_within_a_word() {
        let mut hidden = Hidden::NOTHING;
        hidden.add("1", "$n");
        hidden.add("O'Hara", "$name");
        assert_eq!(
            hidden.blank_out("line 17: '1' is not O'Hara or 'O''Hara'"),
            "line 17: '$n' is not $name or '$name'"
        );
    }
}
