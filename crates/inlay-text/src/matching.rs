//! Which column of a file goes to which column of a table.

use std::fmt::Arguments;

use arrow::datatypes::Fields;

use crate::spelling;

/// The columns that a COPY fills.
#[derive(Debug, Clone)]
pub struct Target {
    /// In the order of the statement, or else of the table.
    pub columns: Fields,
    /// Whether the statement lists them. Each must then be in the file.
    pub is_listed: bool,
    /// Whether it gains the columns, and the fields of structs, that only the files have.
    pub evolves: bool,
}

/// `Order ID`, `order_id` and `orderId` are one name.
pub fn folded(name: &str) -> String {
    let letters: String = name
        .chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect();
    if letters.is_empty() {
        name.to_owned()
    } else {
        letters
    }
}

/// The place of the field that a name stands for.
pub fn place_of(name: &str, fields: &Fields) -> Option<usize> {
    let by = |fold: fn(&str) -> String| {
        let wanted = fold(name);
        let mut alike = (0..fields.len()).filter(|&i| fold(fields[i].name()) == wanted);
        alike.next().filter(|_| alike.next().is_none())
    };
    fields
        .find(name)
        .map(|(i, _)| i)
        .or_else(|| by(str::to_lowercase))
        .or_else(|| by(folded))
}

impl Target {
    /// For each of its columns, the place among the file's.
    pub fn by_name(
        &self,
        names: &[&str],
        warn: &dyn Fn(Arguments<'_>),
    ) -> Result<Vec<Option<usize>>, String> {
        let (mut places, mut extra) = (vec![None; self.columns.len()], Vec::new());
        for (i, &name) in names.iter().enumerate() {
            match place_of(name, &self.columns) {
                Some(column) => {
                    if let Some(other) = places[column].replace(i) {
                        let column = self.columns[column].name();
                        return Err(format!(
                            "both \"{}\" and \"{name}\" would go to the column {column}",
                            names[other]
                        ));
                    }
                }
                None => extra.push(name),
            }
        }
        let missing = self
            .columns
            .iter()
            .zip(&places)
            .filter(|(_, place)| place.is_none());
        let missing: Vec<_> = missing.map(|(column, _)| column).collect();
        let lacking = || missing.iter().map(|column| column.name().as_str());
        let (extra_list, missing_list) =
            (extra.join(", "), lacking().collect::<Vec<_>>().join(", "));
        match (&extra[..], &missing[..]) {
            ([], []) => {}
            (_, []) if self.is_listed => {}
            // It has all columns with a value by now, and files from before a column lack it.
            _ if self.evolves && missing.iter().all(|column| column.is_nullable()) => {}
            (_, []) => warn(format_args!("left out {extra_list}, which the table lacks")),
            ([], _) if !self.is_listed && missing.iter().all(|column| column.is_nullable()) => {
                warn(format_args!("it has no {missing_list}, so that is NULL"));
            }
            _ if extra.is_empty() || self.evolves => {
                return Err(format!("it has no column {missing_list}"));
            }
            // Most likely one is a misspelling of the other.
            _ => {
                return Err(format!(
                    "it has no column {missing_list}, but has {extra_list}{} List the columns to load, as in \
                     COPY t (a, b) FROM, or rename them in an INSERT ... SELECT",
                    spelling::nearest(extra[0], lacking())
                ));
            }
        }
        Ok(places)
    }

    pub(super) fn by_place(&self, count: usize) -> Result<Vec<Option<usize>>, String> {
        match self.columns.len() {
            wanted if wanted == count => Ok((0..count).map(Some).collect()),
            wanted => Err(format!(
                "it has {count} columns without the table's names, but {wanted} are to be filled"
            )),
        }
    }
}
