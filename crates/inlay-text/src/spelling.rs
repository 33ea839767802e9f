//! What a user may have meant by a name that does not exist.

/// The end of a sentence about a name that was not found: a question if another is near, else a full stop.
pub fn nearest<'a>(written: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    Some(nearest_or_nothing(written, names))
        .filter(|question| !question.is_empty())
        .unwrap_or(".".into())
}

/// The question "; did you mean NAME?" if one of the names is near, else nothing.
pub fn nearest_or_nothing<'a>(written: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let folded = written.to_lowercase();
    let length = folded
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .chars()
        .count();
    let most = if length > 200 {
        0
    } else {
        (length / 3).clamp(usize::from(length > 2), 3)
    };
    let names = names
        .into_iter()
        .filter(|name| *name != written && name.len().abs_diff(written.len()) <= 4 * most);
    let near = names.map(|name| (strsim::osa_distance(&folded, &name.to_lowercase()), name));
    near.filter(|(distance, _)| *distance <= most)
        .min_by_key(|&(distance, name)| (distance, name.len().abs_diff(written.len()), name))
        .map(|(_, name)| format!("; did you mean {name}?"))
        .unwrap_or_default()
}
