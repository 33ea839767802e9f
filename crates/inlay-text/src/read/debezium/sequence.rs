//! The place of an event in its database's log, as one value that sorts.
//!
//! Tables store these values, so the form that a connector has here must never change.

use super::EventReader;
use super::envelope::Members;

#[derive(Debug)]
pub(super) enum Sequence {
    /// The event tells nothing of its place.
    Unknown,
    Number(i64),
    /// Its parts have fixed widths.
    Text(String),
}

const ADVICE: &str = "name the fields of source that order its events, as in sequence => 'ts_ms, position', \
                      or give sequence => '' to do without";

impl Sequence {
    pub(super) fn of(source: &Members<'_>, op: &str, reader: &EventReader) -> Result<Self, String> {
        if let Some(fields) = &reader.sequence {
            return of_fields(source, fields);
        }
        let is_read = op == "r";
        let connector = match source.bare("connector") {
            Some(connector) => connector,
            None if source.get("lsn").is_some() => "postgresql",
            None if source.get("file").is_some() => "mysql",
            None => return Ok(Self::Unknown),
        };
        let found = match connector {
            "postgresql" => postgresql(source, is_read, reader.is_snapshot_first).map(Self::Number),
            "mysql" | "mariadb" => binlog(source, is_read).map(Self::Text),
            "sqlserver" | "db2" => change_table(source, is_read).map(Self::Text),
            "oracle" => oracle(source).map(Self::Text),
            other => {
                return Err(format!(
                    "the order of the events of the connector {other} is not known; {ADVICE}"
                ));
            }
        };
        found.ok_or_else(|| {
            format!("its source has no valid place in the log of {connector}; {ADVICE}")
        })
    }
}

/// A row is locked from its change to the commit, so the changes of one key are in the order of their LSNs.
fn postgresql(source: &Members<'_>, is_read: bool, is_snapshot_first: bool) -> Option<i64> {
    // A read of an incremental snapshot has its LSN only in `sequence`, as in "[\"16\",\"24\"]".
    let in_sequence = || {
        let (_, last) = source.bare("sequence")?.rsplit_once(',')?;
        Some(last.trim_matches(['\\', '"', ']', ' ']))
    };
    let lsn = source.bare("lsn").or_else(in_sequence)?;
    let lsn: i64 = lsn.parse().ok().filter(|lsn| *lsn >= 0)?;
    Some(match source.bare("snapshot").filter(|_| is_read) {
        None | Some("false") => lsn,
        Some(kind) if is_snapshot_first && kind != "incremental" => i64::MIN + lsn,
        // The first change after a snapshot can have that snapshot's LSN. No change has an odd one.
        Some(_) => lsn - 1,
    })
}

/// The number of the file is padded, since it outgrows its six digits.
fn binlog(source: &Members<'_>, is_read: bool) -> Option<String> {
    let file: u32 = source.bare("file")?.rsplit('.').next()?.parse().ok()?;
    let position: u64 = source.bare("pos")?.parse().ok()?;
    // A read comes before the change whose place it shares.
    let row = number_or_zero(source, "row")? + u128::from(!is_read);
    Some(format!("{file:010}:{position:020}:{row:010}"))
}

/// The reads of a snapshot have only the last commit that they include.
fn change_table(source: &Members<'_>, is_read: bool) -> Option<String> {
    let lsn = |text: &str| u128::from_str_radix(&text.replace(':', ""), 16).ok();
    let commit = lsn(source.bare("commit_lsn")?)?;
    let change = source.bare("change_lsn").map_or(Some(0), lsn)?;
    let serial = number_or_zero(source, "event_serial_no")? + u128::from(!is_read);
    Some(format!("{commit:032x}:{change:032x}:{serial:010}"))
}

/// The commit comes first, since a snapshot lacks the earlier changes of a transaction that is still open.
/// Changes can share an SCN. LogMiner then tells their redo records, and XStream their positions.
fn oracle(source: &Members<'_>) -> Option<String> {
    let change: u64 = source.bare("scn")?.parse().ok()?;
    let commit = (source.bare("commit_scn"))
        .map_or(Ok(change), str::parse)
        .ok()?;
    let record = source.bare("rs_id").map_or(Some(0), |address| {
        let digits = address.trim().trim_start_matches("0x").replace('.', "");
        u128::from_str_radix(&digits, 16).ok()
    })?;
    let (in_record, in_transaction) = (
        number_or_zero(source, "ssn")?,
        number_or_zero(source, "txSeq")?,
    );
    let position = source.bare("lcr_position").unwrap_or_default();
    Some(format!(
        "{commit:020}:{change:020}:{record:020x}:{in_record:010}:{in_transaction:010}:{position}"
    ))
}

fn number_or_zero(source: &Members<'_>, key: &str) -> Option<u128> {
    let number = source.bare(key).map_or(Ok(0), str::parse::<u64>);
    number.ok().map(u128::from)
}

/// Whole numbers are padded, and a null comes first. A space parts them, as it sorts below what they hold.
fn of_fields(source: &Members<'_>, fields: &[String]) -> Result<Sequence, String> {
    let part = |key: &String| match source.bare(key) {
        Some(text) if text.bytes().all(|byte| byte.is_ascii_digit()) => Ok(format!("{text:0>20}")),
        Some(text) if text.parse::<f64>().is_ok() && text.contains(['-', '.']) => Err(format!(
            "{key} is {text} in its source, but the option sequence needs text or a whole number that is not negative"
        )),
        Some(text) => Ok(text.to_owned()),
        None if source.0.iter().any(|(own, _)| own == key) => Ok(String::new()),
        None => Err(format!(
            "the option sequence names {key}, which its source lacks"
        )),
    };
    Ok(match fields {
        [] => Sequence::Unknown,
        _ => Sequence::Text(
            fields
                .iter()
                .map(part)
                .collect::<Result<Vec<_>, _>>()?
                .join(" "),
        ),
    })
}
