//! What a partition value says about the values that it was made from.

use iceberg::spec::{PrimitiveLiteral, PrimitiveType, Transform};

use super::transform::{DAY, HOUR, first_day_of};

/// A lower and an upper bound of the source values that have this partition value.
pub fn source_range(
    transform: Transform,
    source: &PrimitiveType,
    value: &PrimitiveLiteral,
) -> (Option<PrimitiveLiteral>, Option<PrimitiveLiteral>) {
    use PrimitiveLiteral as L;
    let unit = match source {
        PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs => 1000,
        _ => 1,
    };
    let micros = |first: Option<i64>, next: Option<i64>| {
        let [first, next] = [first, next].map(|micros| micros?.checked_mul(unit));
        (first.map(L::Long), next.map(|next| L::Long(next - 1)))
    };
    let days = |first: i64, next: i64| match source {
        PrimitiveType::Date => (
            first.try_into().ok().map(L::Int),
            (next - 1).try_into().ok().map(L::Int),
        ),
        _ => micros(first.checked_mul(DAY), next.checked_mul(DAY)),
    };
    let months = |first: i64, count: i64| days(first_day_of(first), first_day_of(first + count));
    match (transform, value) {
        (Transform::Identity, _) => (Some(value.clone()), Some(value.clone())),
        (Transform::Year, &L::Int(year)) => months(i64::from(year) * 12, 12),
        (Transform::Month, &L::Int(month)) => months(month.into(), 1),
        (Transform::Day, &L::Int(day)) => days(day.into(), i64::from(day) + 1),
        (Transform::Hour, &L::Int(hour)) => micros(
            i64::from(hour).checked_mul(HOUR),
            (i64::from(hour) + 1).checked_mul(HOUR),
        ),
        (Transform::Truncate(width @ 1..), _) => {
            let span = i64::from(width) - 1;
            let upper = match value {
                // Other writers wrap around here, so a value this high may stand for the lowest.
                &L::Int(low) if i32::try_from(i64::from(low) + span).is_err() => {
                    return (None, None);
                }
                &L::Long(low) if low.checked_add(span).is_none() => return (None, None),
                &L::Int(low) => Some(L::Int((i64::from(low) + span) as i32)),
                &L::Long(low) => Some(L::Long(low + span)),
                &L::Int128(low) => low.checked_add(span.into()).map(L::Int128),
                L::String(text) if text.chars().count() < width as usize => Some(value.clone()),
                L::String(text) => above_prefix(text).map(L::String),
                L::Binary(bytes) if bytes.len() < width as usize => Some(value.clone()),
                L::Binary(bytes) => above_binary_prefix(bytes).map(L::Binary),
                _ => None,
            };
            (Some(value.clone()), upper)
        }
        _ => (None, None),
    }
}

/// A string above all that start with `prefix`, and no longer than it.
pub(crate) fn above_prefix(prefix: &str) -> Option<String> {
    prefix.char_indices().rev().find_map(|(at, last)| {
        let next = (last..=char::MAX).nth(1)?;
        Some(format!("{}{next}", &prefix[..at]))
    })
}

pub(crate) fn above_binary_prefix(prefix: &[u8]) -> Option<Vec<u8>> {
    let at = prefix.iter().rposition(|&byte| byte < u8::MAX)?;
    Some([&prefix[..at], &[prefix[at] + 1]].concat())
}
