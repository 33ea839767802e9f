//! Position delete files: rows of a data file's location and a position in it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use iceberg::metadata_columns::{delete_file_path_field, delete_file_pos_field};
use iceberg::spec::Schema;
use roaring::RoaringTreemap;

use crate::types::{Form, arrow_schema};
use crate::{Error, LiveFile, Result, Table};

type ByFile = HashMap<String, RoaringTreemap>;

impl Table {
    pub(crate) async fn position_deletes(&self, file: &Arc<LiveFile>) -> Result<Arc<ByFile>> {
        let load = async {
            let fields = [
                delete_file_path_field().clone(),
                delete_file_pos_field().clone(),
            ];
            let schema = Schema::builder().with_fields(fields).build()?;
            let columns = arrow_schema(&schema, Form::Stored)?.fields().clone();
            let mut batches = self
                .read_columns(file.clone(), &schema, columns, None)
                .await?;
            let mut all = ByFile::new();
            while let Some(columns) = batches.try_next().await? {
                let paths = columns[0].as_string_view();
                let positions = columns[1].as_primitive::<Int64Type>().values();
                if columns.iter().any(|column| column.null_count() > 0)
                    || positions.iter().any(|&at| at < 0)
                {
                    return Err(Error::damaged(
                        file.location(),
                        "a delete lacks its file or its position",
                    ));
                }
                for run in arrow::compute::partition(&columns[..1])?.ranges() {
                    let rows = all.entry(paths.value(run.start).to_owned()).or_default();
                    rows.extend(positions[run].iter().map(|&at| at as u64));
                }
            }
            let size = all
                .iter()
                .map(|(path, rows)| path.len() + rows.serialized_size());
            Ok((size.sum(), all))
        };
        self.io
            .cached(&format!("{}\npositions", file.location()), load)
            .await
    }
}
