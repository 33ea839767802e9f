//! The option `--every`.

use std::time::Duration;

/// When a batch of standard input is due: at whichever limit it reaches first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Period {
    /// Counted from the arrival of its first row.
    pub(crate) time: Option<Duration>,
    pub(crate) rows: Option<u64>,
}

const UNITS: [(&[&str], f64); 4] = [
    (&["ms"], 0.001),
    (&["s", "sec"], 1.0),
    (&["m", "min"], 60.0),
    (&["h"], 3600.0),
];

impl Period {
    /// One limit, such as `5s` or `10000`.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let (number, mut period) = (number.trim(), Self::default());
        match UNITS.iter().find(|(names, _)| names.contains(&unit)) {
            Some((_, seconds)) => {
                let seconds = number.parse().map(|number: f64| number * seconds).ok();
                let seconds = seconds.filter(|seconds| (0.001..1e9).contains(seconds));
                period.time = seconds.map(Duration::from_secs_f64);
            }
            None if ["", "row", "rows"].contains(&unit) => {
                period.rows = number.parse().ok().filter(|rows| *rows > 0);
            }
            None => {}
        }
        (period != Self::default())
            .then_some(period)
            .ok_or_else(|| {
                "expected a time such as 500ms, 5s, 2m or 1h, or a number of rows such as 10000"
                    .into()
            })
    }

    /// Joins a time and a number of rows. `Ok(None)` if there is neither.
    pub(crate) fn of_all(limits: &[Self]) -> Result<Option<Self>, &'static str> {
        match *limits {
            [] => Ok(None),
            [only] => Ok(Some(only)),
            [a, b] if a.time.is_some() != b.time.is_some() => Ok(Some(Self {
                time: a.time.or(b.time),
                rows: a.rows.or(b.rows),
            })),
            _ => Err("--every takes at most one time and one number of rows"),
        }
    }
}
