//! Gives a target the columns, and the fields of structs, that only some surveyed files have.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields};

use super::several::Style;
use super::survey::{Conventions, Survey};
use super::{FileSurvey, Reader};
use crate::{Options, Target, place_of};

impl Reader {
    /// The new columns come after the target's own. One without any value has no type yet, and is left out.
    pub(super) fn evolved(&self, target: &Target, found: &[FileSurvey]) -> Target {
        let (mut columns, own) = (target.columns.clone(), target.columns.len());
        // A first line that names none of the columns may be a row, or belong to another table.
        let has_names = |one: &&FileSurvey| {
            let mut names = one.row.members.keys();
            one.layout.as_ref().is_none_or(|layout| layout.has_header)
                && names.any(|name| place_of(name, &target.columns).is_some())
        };
        let named = Vec::from_iter(found.iter().filter(has_names));
        for (name, survey) in named.iter().flat_map(|one| &one.row.members) {
            if !survey.is_blank() && place_of(name, &columns).is_none() {
                let new = Arc::new(Field::new(name, DataType::Null, true));
                columns = columns.iter().cloned().chain([new]).collect();
            }
        }
        let names_in = |one: &&FileSurvey| {
            let mut names = vec![None; columns.len()];
            for name in one.row.members.keys() {
                place_of(name, &columns).inspect(|&place| names[place] = Some(name.clone()));
            }
            names
        };
        let sources = Vec::from_iter(named.iter().map(names_in));
        let files = Vec::from_iter(named.into_iter().zip(&sources));
        let mut all = Style::of(&files, columns.len());
        let typed = |all: &Style| -> Fields {
            let (options, conventions) = (&*self.options, &all.conventions);
            let fields = columns.iter().zip(&all.surveys).enumerate();
            let fields = fields.map(|(place, (column, survey))| match place < own {
                true => with_new_fields(column, survey, options, conventions),
                false => Field::new(column.name(), survey.data_type(options, conventions), true),
            });
            fields.collect()
        };
        all.vote(&typed(&all));
        Target {
            columns: typed(&all),
            ..*target
        }
    }
}

fn with_new_fields(known: &Field, survey: &Survey, options: &Options, file: &Conventions) -> Field {
    let DataType::Struct(fields) = known.data_type() else {
        return known.clone();
    };
    let mut fields = fields.clone();
    for (name, member) in &survey.members {
        let mut all = fields.to_vec();
        match place_of(name, &fields) {
            Some(place) => all[place] = with_new_fields(&all[place], member, options, file).into(),
            None => all.push(Field::new(name, member.data_type(options, file), true).into()),
        }
        fields = all.into();
    }
    known.clone().with_data_type(DataType::Struct(fields))
}
