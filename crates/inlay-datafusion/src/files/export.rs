//! Writes rows to one file, which appears whole or not at all.

use std::fs::{self, Permissions};

use datafusion::common::plan_err;
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::object_store::{ObjectStoreExt, WriteMultipart};
use futures::TryStreamExt;

use super::encoder::{Encoder, Shared};
use super::format::{Compression, Format};
use super::locate::from_home;
use super::{Options, url_of};
use crate::Result;
use crate::error::blamed;
use crate::task::blocking;

const PARTS_IN_FLIGHT: usize = 4;

pub(crate) struct Export {
    path: String,
    format: Format,
    options: Options,
}

impl Export {
    /// Gives `None` for Arrow's own format, which DataFusion writes.
    pub(crate) fn new(path: &str, options: Options) -> Result<Option<Self>> {
        let Some(format) = options.format.or(Format::of_name(path)) else {
            return match (path.ends_with(".arrow"), options.is_empty()) {
                (true, true) => Ok(None),
                (true, false) => plan_err!("an Arrow file takes no options"),
                _ => plan_err!(
                    "the name {path} does not tell a format; add one, as in (format 'csv')"
                ),
            };
        };
        options.check(format)?;
        if [Format::Parquet, Format::Avro].contains(&format) && Compression::of_name(path).is_some()
        {
            return plan_err!(
                "{format} is compressed inside the file; use the option compression, and a plain name"
            );
        }
        Ok(Some(Self {
            path: from_home(path),
            format,
            options,
        }))
    }

    /// The file behind any links, and the permissions that it is to keep.
    fn destination(&self) -> Result<(String, Option<Permissions>)> {
        match fs::metadata(&self.path) {
            Ok(old) if old.is_file() => Ok((
                fs::canonicalize(&self.path)?.display().to_string(),
                Some(old.permissions()),
            )),
            Ok(old) if !old.is_dir() => plan_err!(
                "{} is a pipe or a device; name a file, or use --format",
                self.path
            ),
            _ => Ok((self.path.clone(), None)),
        }
    }

    /// Returns the number of rows.
    pub(crate) async fn run(
        self,
        state: &SessionState,
        mut rows: SendableRecordBatchStream,
    ) -> Result<u64> {
        let (path, permissions) = self.destination()?;
        let url = ListingTableUrl::try_new(url_of(&path)?, None)?;
        if url.is_collection() {
            return plan_err!("{} is a folder; name a file in it", self.path);
        }
        let (bytes, mut count) = (Shared::default(), 0);
        let mut encoder = Encoder::new(
            &self.path,
            self.format,
            &self.options,
            rows.schema(),
            bytes.clone(),
        )?;
        let failed = |cause| blamed(&cause, format!("cannot write {}: {cause}", self.path));
        let store = state.runtime_env().object_store(&url)?;
        let upload = store.put_multipart(url.prefix()).await.map_err(failed)?;
        let mut upload = WriteMultipart::new_with_chunk_size(upload, 16 << 20);
        let written = async {
            while let Some(batch) = rows.try_next().await? {
                count += batch.num_rows() as u64;
                encoder = blocking(move || encoder.write(&batch).map(|()| encoder)).await?;
                upload
                    .wait_for_capacity(PARTS_IN_FLIGHT)
                    .await
                    .map_err(failed)?;
                upload.write(&bytes.take());
            }
            encoder.finish()?;
            upload.write(&bytes.take());
            Ok(())
        };
        if let Err(error) = written.await {
            drop(upload.abort().await);
            return Err(error);
        }
        upload.finish().await.map_err(failed)?;
        permissions.map_or(Ok(()), |old| fs::set_permissions(&path, old))?;
        Ok(count)
    }
}
