//! Parts the good rows of a block from the bad ones.
//!
//! The readers of a block stop at its first fault. So a block with one is cut into pieces, and those
//! again, until each bad row stands alone. A block without a fault costs nothing more.

use std::ops::Range;

use super::{Block, Unsplit};
use crate::{Error, Result};

/// With two, a block of only bad rows would be read thirteen times over.
const PIECES: usize = 16;

/// A row that could not be read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BadRow {
    /// The line on which it begins.
    pub line: u64,
    /// What is wrong with it. Of several faults, this is one.
    pub cause: String,
    /// The row as the file has it, without its line break.
    pub text: String,
}

impl Block {
    /// Gives what `work` makes of each run of good rows, in their order, and adds the others to `bad`.
    pub(super) fn sift<T>(
        &self,
        work: &impl Fn(&Self) -> Result<T>,
        bad: &mut Vec<BadRow>,
    ) -> Result<Vec<T>> {
        match (work(self), self.lines()) {
            (Err(Error::BadRow { column, cause, .. }), &[line]) => {
                bad.push(BadRow {
                    line,
                    cause: match column {
                        Some(column) => format!("column {column}: {cause}"),
                        None => cause,
                    },
                    text: self.first_row().into(),
                });
                Ok(Vec::new())
            }
            (Err(Error::BadRow { .. }), lines @ [_, _, ..]) => {
                let (step, mut good) = (lines.len().div_ceil(PIECES), Vec::new());
                for start in (0..lines.len()).step_by(step) {
                    let piece = self.piece(start..lines.len().min(start + step));
                    good.extend(piece.sift(work, bad)?);
                }
                Ok(good)
            }
            (whole, _) => whole.map(|whole| vec![whole]),
        }
    }

    fn piece(&self, rows: Range<usize>) -> Self {
        Self(match &self.0 {
            Unsplit::Csv(block) => Unsplit::Csv(block.piece(rows)),
            Unsplit::Json(block) => Unsplit::Json(block.piece(rows)),
        })
    }

    fn first_row(&self) -> &str {
        match &self.0 {
            Unsplit::Csv(block) => block.first_row(),
            Unsplit::Json(block) => block.first_row(),
        }
    }
}
