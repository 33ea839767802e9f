//! Merges the top layers of a stack, so that it stays low and forgets rows that are gone.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::build::Builder;
use super::layer::{Layer, LayerRef, Numbering, Source};
use super::moves::{Move, Shift};
use crate::Result;

const FEWEST_MERGED: usize = 4;

/// The top layers that are due: the most of which none outweighs all the others.
///
/// A merge so at least doubles the layer that an entry is in, and no entry is written again more
/// often than the logarithm of the index's size.
pub(super) fn due(stack: &[LayerRef]) -> Option<&[LayerRef]> {
    let is_even = |layers: &&[LayerRef]| {
        let weights = || layers.iter().map(|layer| layer.weight);
        weights().max() <= Some(weights().sum::<u64>() / 2)
    };
    (0..=stack.len().checked_sub(FEWEST_MERGED)?)
        .map(|first| &stack[first..])
        .find(is_even)
}

impl Builder<'_> {
    /// One layer that says what these do. One with a run that is lost is left out.
    pub(super) async fn merge(&self, mut layers: Vec<Arc<Layer>>) -> Result<Layer> {
        loop {
            match self.try_merge(&layers).await? {
                Ok(merged) => return Ok(merged),
                Err(unreadable) => drop(layers.remove(unreadable)),
            }
        }
    }

    async fn try_merge(&self, layers: &[Arc<Layer>]) -> Result<Result<Layer, usize>> {
        // Where the rows of each layer's files are now: the number of a merged file, and the shift.
        let (mut files, mut numbers, mut trails) = (Vec::<Source>::new(), HashMap::new(), vec![]);
        for (i, layer) in layers.iter().enumerate() {
            let trail = |file: &Source| {
                let Move { to, shift } = trail(&file.location, &layers[i + 1..])?;
                let number = *numbers.entry(to.clone()).or_insert_with(|| {
                    files.push(Source {
                        location: to,
                        rows: file.rows.saturating_sub(shift.deleted.len()),
                        whole: false,
                    });
                    files.len() - 1
                });
                files[number].whole |= file.whole;
                Some((number, shift))
            };
            trails.push(layer.files.iter().map(trail).collect::<Vec<_>>());
        }

        let (numbering, mut sorter) = (Numbering::of(&files), self.sorter());
        for (i, (layer, trails)) in layers.iter().zip(trails).enumerate() {
            let old = Numbering::of(&layer.files);
            let renumber = |(hash, number)| {
                let (file, position) = old.place(number)?;
                let (file, shift) = trails[file].as_ref()?;
                Some((hash, numbering.number(*file, shift.follow(position)?)))
            };
            // The runs of a table that was overwritten are not worth reading.
            let runs = if trails.iter().any(Option::is_some) {
                &layer.runs[..]
            } else {
                &[]
            };
            for run in runs {
                match run.read(self.table.io()).await {
                    Ok(entries) => {
                        sorter
                            .extend(entries.into_iter().filter_map(&renumber))
                            .await?
                    }
                    Err(error) => {
                        self.table.give_up_if_lost(error).await?;
                        return Ok(Err(i));
                    }
                }
            }
        }
        Ok(Ok(Layer {
            moves: moves_of_older_files(layers),
            files,
            runs: self.runs(sorter).await?,
            below: Vec::new(),
        }))
    }
}

/// The whole way of each file that was there before these layers.
fn moves_of_older_files(layers: &[Arc<Layer>]) -> BTreeMap<String, Option<Move>> {
    let (mut moves, mut newer) = (BTreeMap::new(), HashSet::new());
    for (i, layer) in layers.iter().enumerate() {
        for from in layer.moves.keys().filter(|from| !newer.contains(from)) {
            (moves.entry(from.clone())).or_insert_with(|| trail(from, &layers[i..]));
        }
        newer.extend(layer.moves.values().flatten().map(|moved| &moved.to));
        newer.extend(layer.files.iter().map(|file| &file.location));
    }
    moves
}

/// What these layers together do to a file, or `None` if it leaves the table.
fn trail(file: &str, layers: &[Arc<Layer>]) -> Option<Move> {
    let start = Move {
        to: file.to_owned(),
        shift: Shift::default(),
    };
    layers
        .iter()
        .try_fold(start, |so_far, layer| match layer.moves.get(&so_far.to) {
            None => Some(so_far),
            Some(next) => next.as_ref().map(|next| Move {
                to: next.to.clone(),
                shift: so_far.shift.then(&next.shift),
            }),
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_stays_low_and_entries_are_seldom_written_again() {
        let layer = |weight| LayerRef {
            location: String::new(),
            weight,
        };
        let (mut stack, mut merged) = (vec![layer(1 << 40)], 0);
        for _ in 0..10_000 {
            if let Some(count) = due(&stack).map(<[_]>::len) {
                let weight = stack
                    .drain(stack.len() - count..)
                    .map(|old| old.weight)
                    .sum();
                stack.push(layer(weight));
                merged += weight;
            }
            stack.push(layer(1));
            assert!(stack.len() <= 20, "{stack:?}");
        }
        assert!(merged <= 10_000 * 14, "{merged}");
    }
}
