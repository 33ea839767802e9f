//! Folders of the form `column=value`.

use arrow::array::{ArrayRef, StringArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field};
use percent_encoding::percent_decode_str;

use crate::storage::location;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// One such folder, with Hive's escapes undone.
#[derive(Debug, Clone, PartialEq)]
pub struct Folder {
    /// The name before the `=`.
    pub column: String,
    /// The text after it, unless that stands for NULL.
    pub value: Option<String>,
}

/// Those on the way to a file, outermost first.
pub fn folders(path: &str) -> Vec<Folder> {
    let decoded = |text| {
        percent_decode_str(text)
            .decode_utf8()
            .map_or(text.to_owned(), Into::into)
    };
    let pairs = location::split(path)
        .0
        .split('/')
        .filter_map(|part| part.split_once('='));
    let folder = |(column, value)| Folder {
        column: decoded(column),
        value: (value != NULL).then(|| decoded(value)),
    };
    pairs.map(folder).collect()
}

/// The innermost folder of a column.
pub(super) fn folder_of<'a>(folders: &'a [Folder], column: &str) -> Option<&'a Folder> {
    folders
        .iter()
        .rev()
        .find(|folder| folder.column.to_lowercase() == column.to_lowercase())
}

/// Whether Hive and Spark pass over the file at this path below a table's folder.
pub(super) fn is_hidden(path: &str) -> bool {
    let mut parts = path.split('/');
    parts.any(|part| part.starts_with('.') || part.starts_with('_') && !part.contains('='))
}

impl Folder {
    /// The value as one row of a column.
    pub(super) fn value_for(&self, column: &Field) -> Result<ArrayRef, String> {
        let strict = CastOptions {
            safe: false,
            ..CastOptions::default()
        };
        let (name, text) = (
            column.name(),
            StringArray::from(vec![self.value.as_deref()]),
        );
        if self.value.is_none() && !column.is_nullable() {
            return Err(format!("its folder has NULL for {name}, which is required"));
        }
        let fraction = self.value.as_ref().and_then(|value| value.split_once('.'));
        if let (&DataType::Decimal128(_, scale), Some((_, digits))) = (column.data_type(), fraction)
            && digits.trim_end_matches('0').len() > scale as usize
        {
            return Err(format!(
                "its folder has more digits for {name} than that column keeps"
            ));
        }
        cast_with_options(&text, column.data_type(), &strict)
            .map_err(|cause| format!("its folder has no valid value for {name}: {cause}"))
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn values_are_decoded_and_a_file_name_is_no_folder() {
        let found =
            folders("/t/a=x%2Fy%3D1/plain/b%20c=__HIVE_DEFAULT_PARTITION__/d=%FF/e=1.parquet");
        let found: Vec<_> = found
            .iter()
            .map(|f| (&*f.column, f.value.as_deref()))
            .collect();
        assert_eq!(
            found,
            [("a", Some("x/y=1")), ("b c", None), ("d", Some("%FF"))]
        );
    }

    #[test]
    fn any_path_has_a_folder_for_each_part_with_an_equals_sign() {
        let mut rng = StdRng::seed_from_u64(6);
        for _ in 0..2000 {
            let parts = ["/", "=", "%", "F", "2", "é", "_", ".", NULL];
            let path: String = (0..12).map(|_| *parts.choose(&mut rng).unwrap()).collect();
            let expected = path
                .split('/')
                .rev()
                .skip(1)
                .filter(|part| part.contains('='));
            assert_eq!(folders(&path).len(), expected.count(), "{path}");
        }
    }
}
