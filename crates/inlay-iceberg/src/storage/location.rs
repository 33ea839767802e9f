//! The spellings of a location.

use percent_encoding::percent_decode_str;

use crate::{Error, Result};

/// A path or a URL as a user typed it, as a location.
pub(crate) fn absolute(typed: &str) -> Result<String> {
    let typed = typed
        .strip_prefix("file://")
        .filter(|path| path.starts_with('/'))
        .unwrap_or(typed);
    if typed.starts_with("file:") || typed.contains("://") {
        return Ok(typed.trim_end_matches('/').to_owned());
    }
    let whole = std::path::absolute(typed).map_err(|cause| Error::unusable(typed, cause))?;
    // Of a glob, only the first folders exist.
    let real = |start: &std::path::Path| {
        let (start, rest) = (start.canonicalize().ok()?, whole.strip_prefix(start).ok()?);
        Some(start.components().chain(rest.components()).collect())
    };
    let path = whole.ancestors().find_map(real).unwrap_or(whole.clone());
    (path.to_str().map(of_path)).ok_or_else(|| Error::unusable(typed, "the path is not UTF-8"))
}

/// Locations are not percent-encoded, so in a URL these two would end the path for other engines.
pub(crate) fn of_path(path: &str) -> String {
    if cfg!(windows) {
        return format!(
            "file:///{}",
            path.trim_start_matches(r"\\?\").replace('\\', "/")
        );
    }
    match path.contains(['#', '?']) {
        true => path.to_owned(),
        false => format!("file://{path}"),
    }
}

/// The same text for all spellings of one location. It only serves to compare them.
///
/// Two files can share it, as `a%20b` and `a b` do. Whoever deletes must take that for a reason to keep.
pub(crate) fn normal(location: &str) -> String {
    let (scheme, rest) = match location.split_once(':') {
        Some((scheme, rest)) if !scheme.contains('/') => (scheme.to_lowercase(), rest),
        _ => ("file".to_owned(), location),
    };
    let (scheme, rest) = match scheme.as_str() {
        "file" => ("file", rest.strip_prefix("//localhost/").unwrap_or(rest)),
        "s3a" | "s3n" => ("s3", rest),
        "gcs" => ("gs", rest),
        "abfss" | "wasb" | "wasbs" => ("abfs", rest),
        other => (other, rest),
    };
    let mut text = rest.replace(".blob.core.", ".dfs.core.");
    while let decoded = percent_decode_str(&text).decode_utf8_lossy()
        && decoded != text
    {
        text = decoded.into_owned();
    }
    let mut parts = Vec::new();
    for part in text.split('/').filter(|part| !["", "."].contains(part)) {
        match part {
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    format!("{scheme}://{}", parts.join("/"))
}

/// Whether one is the other, or lies below it.
pub(crate) fn is_within(location: &str, folder: &str) -> bool {
    let rest = location.strip_prefix(folder.trim_end_matches('/'));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The scheme, the bucket and the key of a location in an object store.
pub(crate) fn in_store(location: &str) -> Option<(&str, &str, &str)> {
    let (scheme, rest) = location.split_once("://")?;
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    (scheme != "file" && !scheme.contains('/')).then_some((scheme, bucket, key))
}

/// The folder of a file, and its name in there.
pub(crate) fn split(location: &str) -> (&str, &str) {
    location.rsplit_once('/').unwrap_or(("", location))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_location_are_alike_and_others_are_not() {
        let local = [
            "/w/a b/f",
            "file:/w/a%20b/f",
            "file:///w//a b/./x/../f",
            "FILE://localhost/w/a%2520b/f/",
        ];
        assert_eq!(local.map(normal), ["file://w/a b/f"; 4]);
        assert_eq!(normal("s3a://b/k"), normal("s3://b//k"));
        assert_ne!(normal("s3://b/k"), normal("gs://b/k"));
        assert_ne!(normal("/w/a:b"), normal("/w/a:c"));
    }
}
