//! Works out from a transaction's files what it does to each row.
//!
//! Whatever is paired with what, each row that left is removed once, and each row that entered is
//! stored once. Pairing them only lets a row keep its place, and leaves alone one that merely moved.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use roaring::RoaringTreemap;

use super::check_count;
use super::claims::Claims;
use super::step::{Step, StepRows};
use super::values::{Fingerprint, all_columns, fingerprints};
use crate::change::Notes;
use crate::write::{Draft, DraftRow};
use crate::{LiveFile, Result, Table};

/// What some steps of a transaction come to.
pub(super) struct Intents {
    /// Each row that they delete, and each that they update with the row that has its new values.
    pub(super) claims: Claims<Option<DraftRow>>,
    /// The files that those new values are in.
    pub(super) drafts: Vec<Draft>,
    /// The rows of drafts that take the place of none.
    pub(super) additions: Vec<DraftRow>,
}

/// The number of a file's name, and a position in that file.
type Home = (usize, u64);

/// Gives a row the same home, whether it is named from before or after the transaction's splice of its file.
struct Homes<'a> {
    table: &'a Table,
    /// By the name of the old file, with that of the new one.
    splices: HashMap<&'a str, (&'a str, &'a Step)>,
    numbers: HashMap<String, usize>,
}

impl Intents {
    pub(super) async fn of(table: &Table, steps: &[Step]) -> Result<Self> {
        let mut all = Vec::new();
        for step in steps {
            all.push(step.rows(table).await?);
        }
        let count = |of: &StepRows| of.left.len() + of.changed.len() + of.entered.len();
        check_count(all.iter().map(count).sum())?;

        let (mut claims, mut drafts, mut additions) = (Claims::new(), Vec::new(), Vec::new());
        let (mut homes, mut entered) = (Homes::new(table, steps), HashMap::new());
        for (step, rows) in steps.iter().zip(&all) {
            let (Some(after), draft) = (&step.after, drafts.len()) else {
                continue;
            };
            let changed_columns =
                (rows.entered.is_empty()).then(|| step.mapping.changed_columns.clone());
            drafts.push(Draft {
                file: after.clone(),
                changed_columns,
            });
            if let Some(before) = &step.before {
                let update = |row| (row, Some((draft, step.position_after(row))));
                claims.add(before, rows.changed.iter().map(update));
            }
            for (row, home, values) in homes.of(after, &rows.entered).await? {
                let rival = entered.insert(home, ((draft, row), values));
                additions.extend(rival.map(|(rival, _)| rival));
            }
        }
        for (step, rows) in steps.iter().zip(&all) {
            let Some(before) = &step.before else { continue };
            if entered.is_empty() {
                claims.add(before, rows.left.iter().map(|row| (row, None)));
                continue;
            }
            let left = homes.of(before, &rows.left).await?.into_iter();
            let intent = |(row, home, old)| match entered.remove(&home) {
                Some((_, new)) if new == old => None,
                found => Some((row, found.map(|(new, _)| new))),
            };
            claims.add(before, left.filter_map(intent));
        }
        additions.extend(entered.into_values().map(|(row, _)| row));
        Ok(Self {
            claims,
            drafts,
            additions,
        })
    }
}

impl<'a> Homes<'a> {
    fn new(table: &'a Table, steps: &'a [Step]) -> Self {
        let names = |step: &'a Step| {
            let (old, new) = (step.before.as_ref()?, step.after.as_ref()?);
            Some((table.name_of(old), (table.name_of(new), step)))
        };
        Self {
            table,
            splices: steps.iter().filter_map(names).collect(),
            numbers: HashMap::new(),
        }
    }

    /// The position, the home and the values of each of these rows. A row without a note is at home.
    async fn of(
        &mut self,
        file: &Arc<LiveFile>,
        rows: &RoaringTreemap,
    ) -> Result<Vec<(u64, Home, Fingerprint)>> {
        let (table, mut found) = (self.table, Vec::new());
        if rows.is_empty() {
            return Ok(found);
        }
        let notes = match file.is_carrier() {
            true => Notes::of(table, file).await?,
            false => Arc::default(),
        };
        let positions = Vec::from_iter(rows);
        let noted = Vec::from_iter(notes.iter().flat_map(|notes| notes.at(&positions)));
        let add = |row, values| {
            let home = noted.get(found.len()).copied();
            found.push((
                row,
                self.home(home.unwrap_or((table.name_of(file), row))),
                values,
            ));
        };
        fingerprints(table, file, all_columns(table)?, rows, add).await?;
        Ok(found)
    }

    fn home(&mut self, (name, position): (&str, u64)) -> Home {
        let (name, position) = match self.splices.get(name) {
            Some((new, step)) if !step.mapping.deleted.contains(position) => {
                (*new, step.position_after(position))
            }
            _ => (name, position),
        };
        let next = self.numbers.len();
        let known = self.numbers.get(name).copied();
        let number = known.unwrap_or_else(|| *self.numbers.entry(name.to_owned()).or_insert(next));
        (number, position)
    }
}

/// The steps that must be done again because others changed the `disturbed` files.
///
/// Rows pass between the files of a partition by its carriers. So where one of those takes part, all
/// steps of the partition go together, but for the ordinary files that the transaction adds.
pub(super) fn to_redo(
    table: &Table,
    steps: Vec<Step>,
    disturbed: &HashSet<String>,
) -> Result<Vec<Step>> {
    let carriers = steps
        .iter()
        .flat_map(Step::files)
        .filter(|file| file.is_carrier());
    let entangled = carriers.map(|file| table.partition_of(file));
    let (entangled, mut redone) = (entangled.collect::<Result<HashSet<_>>>()?, Vec::new());
    for step in steps {
        let is_redone = match &step.before {
            Some(old) => {
                disturbed.contains(old.location()) || entangled.contains(&table.partition_of(old)?)
            }
            None => step.has_carrier(),
        };
        redone.extend(is_redone.then_some(step));
    }
    Ok(redone)
}
