//! What the surveys of several files say together.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::Fields;

use super::Surveyed;
use super::csv::Layout;
use super::survey::{Conventions, Survey};
use crate::Result;
use crate::files::Options;

/// A file, with its name for each column.
type Named<'a> = (&'a Surveyed, &'a Vec<Option<String>>);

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
pub(super) fn united(files: &[Surveyed]) -> (Vec<String>, Vec<Vec<Option<String>>>) {
    let (mut columns, mut sources) = (indexmap::IndexSet::<String>::new(), Vec::new());
    for Surveyed { row, .. } in files {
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

/// A first line of text above rows of text is taken for a header. If two such lines share no name,
/// they are as likely to be rows, as in the parts that Spark writes.
pub(super) fn check_headers(files: &[Surveyed], options: &Options) -> Result<()> {
    let is_assumed = |one: &&Surveyed| {
        options.header.is_none()
            && one.layout.as_ref().is_some_and(|layout| layout.has_header)
            && one.row.members.values().all(Survey::is_text)
    };
    let names =
        |one: &Surveyed| Vec::from_iter(one.row.members.keys().map(|name| name.to_lowercase()));
    let mut doubtful = files.iter().filter(is_assumed);
    let Some(first) = doubtful.next() else {
        return Ok(());
    };
    match doubtful.find(|other| !names(other).iter().any(|name| names(first).contains(name))) {
        Some(other) => Err(other.file.failure(format_args!(
            "its first line shares no name with that of {}, so they may have no header; add the option header false, or header true",
            first.file.name
        ))),
        None => Ok(()),
    }
}
