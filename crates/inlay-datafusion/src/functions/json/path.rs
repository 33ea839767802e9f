//! The way to a value within JSON: a path such as `$.a[0]`, a pointer such as `/a/0`, a key or a position.

use datafusion::common::{exec_datafusion_err, exec_err};

use super::text::Json;
use crate::Result;

#[derive(Debug, Default)]
pub(super) struct Path(Vec<Step>);

#[derive(Debug, PartialEq)]
enum Step {
    Key(String),
    /// From 0, or from -1 for the last element.
    Position(i64),
    /// A step of a pointer, which is a key in an object and a position in an array.
    Either(String),
    AllMembers,
    AllElements,
}

impl Path {
    pub(super) fn of_position(position: i64) -> Self {
        Self(vec![Step::Position(position)])
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        if let Some(pointer) = text.strip_prefix('/') {
            let step = |part: &str| Step::Either(part.replace("~1", "/").replace("~0", "~"));
            return Ok(Self(pointer.split('/').map(step).collect()));
        }
        // A key may start with a dollar too, as `$ref` does.
        let is_path = |rest: &&str| rest.is_empty() || rest.starts_with(['.', '[']);
        let Some(mut rest) = text.strip_prefix('$').filter(is_path) else {
            return Ok(Self(vec![Step::Key(text.to_owned())]));
        };
        let mut steps = Vec::new();
        while !rest.is_empty() {
            let (step, after) = first_step(rest).ok_or_else(|| {
                exec_datafusion_err!("the JSON path '{text}' has a fault at '{rest}'")
            })?;
            steps.push(step);
            rest = after;
        }
        Ok(Self(steps))
    }

    pub(super) fn has_star(&self) -> bool {
        self.0.contains(&Step::AllMembers) || self.0.contains(&Step::AllElements)
    }

    /// Fails if it may lead to several values. `text` is how it was written.
    pub(super) fn single(self, text: &str) -> Result<Self> {
        match self.has_star() {
            true => exec_err!(
                "the JSON path '{text}' has a *, so it must be a constant in json_extract or json_extract_string"
            ),
            false => Ok(self),
        }
    }

    /// Replaces `found` by the values that the path leads to. Of two equal keys, the first counts.
    pub(super) fn follow<'a>(&self, text: &'a str, found: &mut Vec<Json<'a>>) -> Result<()> {
        // Most paths start with a key, and the search for it reads the whole text anyway.
        let starts_with_key = matches!(self.0.first(), Some(Step::Key(_)));
        let root = Json::unchecked_object(text).filter(|_| starts_with_key);
        found.clear();
        found.push(root.map_or_else(|| Json::parse(text), Ok)?);
        for step in &self.0 {
            let count = found.len();
            for place in 0..count {
                step.take(found[place], found)?;
            }
            found.drain(..count);
        }
        Ok(())
    }
}

impl Step {
    fn take<'a>(&self, from: Json<'a>, found: &mut Vec<Json<'a>>) -> Result<()> {
        match (self, from.kind()) {
            (Self::Key(key) | Self::Either(key), b'{') => {
                let mut members = from.members()?.into_iter().flatten();
                found.extend(members.find(|(own, _)| own == key).map(|(_, value)| value));
            }
            (Self::Either(digits), _) => {
                if let Ok(position @ 0..) = digits.parse() {
                    Self::Position(position).take(from, found)?;
                }
            }
            (&Self::Position(position), _) => {
                let elements = from.elements()?.unwrap_or_default();
                let start = if position < 0 {
                    elements.len() as i64
                } else {
                    0
                };
                let place = usize::try_from(start + position).ok();
                found.extend(place.and_then(|place| elements.get(place)));
            }
            (Self::AllMembers, _) => {
                found.extend((from.members()?.into_iter().flatten()).map(|(_, value)| value));
            }
            (Self::AllElements, _) => found.extend(from.elements()?.into_iter().flatten()),
            (Self::Key(_), _) => {}
        }
        Ok(())
    }
}

/// The first step of what follows the `$`, and the rest.
fn first_step(text: &str) -> Option<(Step, &str)> {
    for (open, close) in [(".\"", "\""), ("['", "']"), ("[\"", "\"]")] {
        if let Some(quoted) = text.strip_prefix(open) {
            let (key, rest) = quoted.split_once(close)?;
            return Some((Step::Key(key.to_owned()), rest));
        }
    }
    if let Some(inner) = text.strip_prefix('[') {
        let (inner, rest) = inner.split_once(']')?;
        let step = match inner.strip_prefix('#') {
            _ if inner == "*" => Step::AllElements,
            Some(from_end) => Step::Position(from_end.parse().ok().filter(|n| *n < 0)?),
            None => Step::Position(inner.parse().ok()?),
        };
        return Some((step, rest));
    }
    let name = text.strip_prefix('.')?;
    match name.split_at(name.find(['.', '[']).unwrap_or(name.len())) {
        ("" | "**", _) => None,
        ("*", rest) => Some((Step::AllMembers, rest)),
        (key, rest) => Some((Step::Key(key.to_owned()), rest)),
    }
}
