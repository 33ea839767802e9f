//! What the surveys of several files say together.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::datatypes::Fields;

use super::FileSurvey;
use super::csv::Layout;
use super::survey::{Conventions, Survey};
use crate::{Options, Result};

/// A file, with its name for each column.
type Named<'a> = (&'a FileSurvey, &'a Vec<Option<String>>);

/// How some files spell their values.
#[derive(Debug)]
pub(super) struct Style {
    /// By column.
    pub(super) surveys: Vec<Survey>,
    pub(super) conventions: Conventions,
}

impl Style {
    /// The columns have not voted on its conventions yet.
    pub(super) fn of(files: &[Named<'_>], columns: usize) -> Self {
        let (mut surveys, mut conventions) =
            (vec![Survey::default(); columns], Conventions::default());
        for (file, names) in files {
            let own = surveys
                .iter_mut()
                .zip(*names)
                .filter_map(|(all, name)| Some((all, file.row.members.get(name.as_ref()?)?)));
            own.for_each(|(all, survey)| all.merge(survey));
            conventions.has_semicolons |= file.layout.as_ref().is_some_and(Layout::has_semicolons);
        }
        Self {
            surveys,
            conventions,
        }
    }

    pub(super) fn vote(&mut self, columns: &Fields) {
        for (column, survey) in columns.iter().zip(&self.surveys) {
            survey.vote(column.data_type(), &mut self.conventions);
        }
    }

    /// That of each file. Only files with the same delimiter and header settle what is ambiguous in each other.
    pub(super) fn of_each(files: &[Named<'_>], columns: &Fields) -> Vec<Arc<Self>> {
        let keys: Vec<_> = files
            .iter()
            .map(|(file, _)| file.layout.as_ref().map(Layout::style))
            .collect();
        let mut groups = HashMap::<_, Vec<_>>::new();
        keys.iter()
            .zip(files)
            .for_each(|(key, file)| groups.entry(key).or_default().push(*file));
        let styles: HashMap<_, _> = (groups.into_iter())
            .map(|(key, files)| {
                let mut style = Self::of(&files, columns.len());
                style.vote(columns);
                (key, Arc::new(style))
            })
            .collect();
        keys.iter().map(|key| styles[&key].clone()).collect()
    }
}

/// The columns of all files, and for each file its names of them. Letter case does not part two columns of two files.
pub(super) fn united(files: &[FileSurvey]) -> (Vec<String>, Vec<Vec<Option<String>>>) {
    let (mut columns, mut sources) = (indexmap::IndexSet::<String>::new(), Vec::new());
    for FileSurvey { row, .. } in files {
        let mut own = vec![None; columns.len()];
        for name in row.members.keys() {
            let is_alike = |i: &usize| {
                own[*i].is_none()
                    && columns[*i].to_lowercase() == name.to_lowercase()
                    && !row.members.contains_key(&columns[*i])
            };
            let place = columns
                .get_index_of(name)
                .or_else(|| (0..own.len()).find(is_alike));
            let place = place.unwrap_or_else(|| columns.insert_full(name.clone()).0);
            own.resize(columns.len(), None);
            own[place] = Some(name.clone());
        }
        sources.push(own);
    }
    sources
        .iter_mut()
        .for_each(|own| own.resize(columns.len(), None));
    (columns.into_iter().collect(), sources)
}

/// A first line of text above rows of text is taken for a header. If another file has none, or one
/// that shares no name with it, it is as likely to be a row, as in the parts that Spark writes.
pub(super) fn check_headers(files: &[FileSurvey], options: &Options) -> Result<()> {
    const ADVICE: &str = "so they may have no header; add the option header false, or header true";
    let has_header = |one: &FileSurvey| one.layout.as_ref().is_some_and(|of| of.has_header);
    let is_assumed =
        |one: &FileSurvey| has_header(one) && one.row.members.values().all(Survey::is_text);
    let names = |one: &FileSurvey| {
        BTreeSet::from_iter(one.row.members.keys().map(|name| name.to_lowercase()))
    };
    let Some(first) = files
        .iter()
        .find(|one| options.header.is_none() && is_assumed(one))
    else {
        return Ok(());
    };
    let (own, name) = (names(first), first.file.name());
    let mut others = files
        .iter()
        .filter(|one| !one.row.members.is_empty() && (is_assumed(one) || !has_header(one)));
    if let Some(other) = others.clone().find(|other| names(other).is_disjoint(&own)) {
        return Err(other.file.malformed(format_args!(
            "its first line shares no name with that of {name}, {ADVICE}"
        )));
    }
    if let Some(other) = others.find(|other| names(other) != own) {
        other.file.warn(format_args!(
            "its first line differs from that of {name}, {ADVICE}"
        ));
    }
    Ok(())
}
