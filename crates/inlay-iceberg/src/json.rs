//! Files of JSON, which may be gzipped.

use std::borrow::Cow;
use std::io::{Read, Write};

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

pub(crate) fn unzipped(bytes: &[u8]) -> std::io::Result<Cow<'_, [u8]>> {
    let mut text = Vec::new();
    match bytes.starts_with(&[0x1f, 0x8b]) {
        true => MultiGzDecoder::new(bytes)
            .read_to_end(&mut text)
            .map(|_| text.into()),
        false => Ok(bytes.into()),
    }
}

pub(crate) fn zipped(text: &[u8]) -> Result<Bytes> {
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    let bytes = gzip.write_all(text).and_then(|()| gzip.finish());
    bytes.map(Bytes::from).map_err(Error::internal)
}

pub(crate) fn to_text(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(Error::internal)
}

/// Returns the length of a file's text, and what it says. A file that does not parse counts as lost.
pub(crate) fn parse<T: DeserializeOwned>(file: &str, bytes: &[u8]) -> Result<(usize, T)> {
    let text = unzipped(bytes).map_err(|cause| Error::lost(file, cause))?;
    let value = serde_json::from_slice(&text).map_err(|cause| Error::lost(file, cause))?;
    Ok((text.len(), value))
}
