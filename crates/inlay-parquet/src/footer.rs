use std::sync::Arc;

use parquet::file::metadata::{
    PageIndexPolicy, ParquetMetaDataOptions, ParquetMetaDataPushDecoder,
};

use crate::Result;

/// A decoder for the footer of a file of this size, set to keep all that a splice needs.
pub fn footer_decoder(file_size: u64) -> Result<ParquetMetaDataPushDecoder> {
    let options = ParquetMetaDataOptions::new().with_encoding_stats_as_mask(false);
    Ok(ParquetMetaDataPushDecoder::try_new(file_size)?
        .with_page_index_policy(PageIndexPolicy::Optional)
        .with_metadata_options(Some(Arc::new(options))))
}
