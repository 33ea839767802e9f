//! A carrier's notes: for each of its rows, the hidden row that it stands in for.
//!
//! They are the [attachment](super::attachment) `stands-in-for`. Its header is a list of names of files,
//! and has one set of positions for each. Taken end to end, those are the homes of the carrier's rows.
//!
//! A note is only a hint. It is proved where it is used: its file is live, and its position is hidden.

use std::sync::Arc;

use inlay_parquet::{Assembler, Segment};
use roaring::RoaringTreemap;

use super::attachment;
use crate::{LiveFile, Result, Table};

const NAME: &str = "stands-in-for";

/// The name of a data file, and a position in it.
pub(crate) type Home<'a> = (&'a str, u64);

/// Runs of rows whose homes ascend within one file.
#[derive(Debug, Default)]
pub(crate) struct Notes(Vec<(String, RoaringTreemap)>);

impl Notes {
    /// Those of a carrier, if it has one for each row.
    pub(crate) async fn of(table: &Table, carrier: &LiveFile) -> Result<Arc<Option<Self>>> {
        let load = async {
            let (names, sets): (Vec<String>, _) =
                table.attachment(carrier, NAME).await?.unwrap_or_default();
            let size = sets.iter().map(|set| 200 + set.serialized_size()).sum();
            let notes = Self(names.into_iter().zip(sets).collect());
            Ok((size, (notes.len() == carrier.rows()).then_some(notes)))
        };
        table
            .io
            .cached(&format!("{}\nnotes", carrier.location()), load)
            .await
    }

    fn len(&self) -> u64 {
        self.0
            .iter()
            .map(|(_, rows)| rows.len())
            .fold(0, u64::saturating_add)
    }

    /// The names of the files that it mentions, some perhaps more than once.
    pub(crate) fn files(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    /// The homes of its rows, for one run of rows after another.
    pub(crate) fn runs(&self) -> impl Iterator<Item = (&str, &RoaringTreemap)> {
        self.0.iter().map(|(name, rows)| (name.as_str(), rows))
    }

    /// The home of each row.
    pub(crate) fn iter(&self) -> impl Iterator<Item = Home<'_>> {
        self.0
            .iter()
            .flat_map(|(name, rows)| rows.iter().map(move |row| (name.as_str(), row)))
    }

    /// The homes of the rows at these ascending positions.
    pub(crate) fn at<'a>(&'a self, positions: &'a [u64]) -> impl Iterator<Item = Home<'a>> {
        let (mut homes, mut next) = (self.iter(), 0);
        positions.iter().map_while(move |&position| {
            let skipped = position - std::mem::replace(&mut next, position + 1);
            homes.nth(skipped as usize)
        })
    }

    pub(crate) fn attach_to(&self, file: &mut Assembler) -> Result<Vec<Segment>> {
        let names = Vec::from_iter(self.0.iter().map(|(name, _)| name));
        Ok(file.attach(
            NAME,
            attachment::encode(&names, self.0.iter().map(|(_, rows)| rows))?,
        ))
    }
}

impl<'a> Extend<Home<'a>> for Notes {
    fn extend<Homes: IntoIterator<Item = Home<'a>>>(&mut self, homes: Homes) {
        for (name, position) in homes {
            let last = self.0.last_mut().filter(|(own, _)| own == name);
            if last.is_none_or(|(_, rows)| rows.try_push(position).is_err()) {
                self.0.push((name.to_owned(), [position].into()));
            }
        }
    }
}
