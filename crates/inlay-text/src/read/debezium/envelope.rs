//! The JSON of one event.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::error::Category;
use serde_json::value::RawValue;

use crate::read::json::without_position;

/// A change of a row, or a truncate.
pub(super) struct Change<'a> {
    pub(super) op: &'static str,
    pub(super) schema: Option<&'a str>,
    pub(super) row: Members<'a>,
    pub(super) source: Members<'a>,
}

/// The members of an object, each with the JSON of its value.
#[derive(Default)]
pub(super) struct Members<'a>(pub(super) Vec<(Cow<'a, str>, &'a str)>);

/// Parses events that follow one another.
#[derive(Default)]
pub(super) struct Parser<'a> {
    /// The last schema, and all the text that came before its payload.
    last: Option<(&'a str, &'a str)>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Envelope<'a> {
    #[serde(borrow)]
    schema: Option<&'a RawValue>,
    #[serde(borrow)]
    payload: Option<Box<Envelope<'a>>>,
    #[serde(borrow)]
    op: Option<Text<'a>>,
    /// Only a delete needs its members.
    #[serde(borrow)]
    before: Option<&'a RawValue>,
    #[serde(borrow)]
    after: Option<Members<'a>>,
    #[serde(borrow)]
    source: Option<Members<'a>>,
}

/// A string that is borrowed unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Parser<'a> {
    /// Gives `None` for a line that is no row, such as a tombstone or a heartbeat.
    pub(super) fn change(&mut self, line: &'a str) -> Result<Option<Change<'a>>, String> {
        let line = line.trim_ascii();
        if line.is_empty() || line == "null" {
            return Ok(None);
        }
        let (schema, event) = self.envelope(line)?;
        let Some(Text(op)) = event.op else {
            return check_is_notice(line).map(|()| None);
        };
        let before = || {
            let members = event.before.map(|before| Members::of(before.get()));
            members.unwrap_or(Err("this delete has no row in before".into()))
        };
        let after = (event.after).ok_or("this event has no row in after");
        let (op, row) = match &*op {
            "c" => ("c", after?),
            "u" => ("u", after?),
            "r" => ("r", after?),
            "d" => ("d", before()?),
            "t" => ("t", Members::default()),
            "m" => return Ok(None),
            other => return Err(format!("its op is {other:?}, and not c, u, d, r, t or m")),
        };
        Ok(Some(Change {
            op,
            schema,
            row,
            source: event.source.unwrap_or_default(),
        }))
    }

    /// A schema is most of its line and seldom changes, so it is compared and not parsed.
    fn envelope(&mut self, line: &'a str) -> Result<(Option<&'a str>, Envelope<'a>), String> {
        const PAYLOAD: &str = r#","payload":"#;
        if let Some((schema, start)) = self.last
            && let Some(payload) =
                (line.strip_prefix(start)).and_then(|rest| rest.strip_suffix('}'))
            && let Ok(event) = parse(payload)
        {
            return Ok((Some(schema), event));
        }
        let outer = parse(line)?;
        let (Some(event), None) = (outer.payload.as_ref(), outer.op.as_ref()) else {
            return Ok((None, outer));
        };
        let schema = outer.schema.map(RawValue::get);
        if let Some(schema) = schema.filter(|_| event.op.is_some()) {
            let end = schema.as_ptr().addr() - line.as_ptr().addr() + schema.len();
            self.last =
                (line[end..].starts_with(PAYLOAD)).then(|| (schema, &line[..end + PAYLOAD.len()]));
        }
        Ok((schema, *outer.payload.ok_or("it has no payload")?))
    }
}

fn parse(json: &str) -> Result<Envelope<'_>, String> {
    if !json.starts_with('{') {
        let start: String = json.chars().take(20).collect();
        return Err(format!(
            "an event must be a JSON object, but this begins with {start:?}"
        ));
    }
    serde_json::from_str(json).map_err(|cause| {
        let text = without_position(&cause);
        match cause.classify() {
            Category::Data if json.contains(r#""mongodb""#) => {
                "the events of MongoDB hold documents, not rows; read them with read_json".into()
            }
            Category::Data => format!("this is not an event of Debezium: {text}"),
            Category::Eof => "the line ends inside its event".into(),
            Category::Syntax | Category::Io => format!("this is not JSON: {text}"),
        }
    })
}

/// Refuses an object without `op`, unless it is one of those that Debezium sends beside changes.
fn check_is_notice(json: &str) -> Result<(), String> {
    let members = Members::of(json)?;
    let has_only = |keys: &[&str]| members.0.iter().all(|(key, _)| keys.contains(&&**key));
    let has = |key| members.0.iter().any(|(own, _)| own == key);
    if has("payload") && has_only(&["schema", "payload"]) {
        return members.get("payload").map_or(Ok(()), check_is_notice);
    }
    let is_heartbeat = has("ts_ms") && has_only(&["ts_ms", "ts_us", "ts_ns"]);
    let is_of_transaction = has("status") && has("id") && has("event_count");
    let is_of_schema = has("source") && (has("ddl") || has("tableChanges"));
    match is_heartbeat || is_of_transaction || is_of_schema {
        true => Ok(()),
        false => Err(
            "this is not an event of Debezium, since it has no op; read flattened events with read_json"
                .into(),
        ),
    }
}

impl<'a> Members<'a> {
    pub(super) fn of(json: &'a str) -> Result<Self, String> {
        serde_json::from_str(json).map_err(|cause| without_position(&cause))
    }

    /// The JSON of a member, unless that is absent or null.
    pub(super) fn get(&self, key: &str) -> Option<&'a str> {
        let (_, json) = self.0.iter().find(|(own, _)| own == key)?;
        Some(*json).filter(|json| *json != "null")
    }

    /// A member without any quotes around it. Escapes stay as they are.
    pub(super) fn bare(&self, key: &str) -> Option<&'a str> {
        self.get(key).map(|json| json.trim_matches('"'))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Members<'a> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(Members(Vec::with_capacity(24)))
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some((Text(key), value)) = map.next_entry::<_, &RawValue>()? {
            self.0.push((key, value.get()));
        }
        Ok(self)
    }
}
