//! How a record of rows is stored within a data file, after its last row group.
//!
//! Version 1 is these parts end to end, with numbers as four bytes in little-endian order:
//!
//! 1. The version.
//! 2. The length of the header, and the header, which is JSON.
//! 3. Any number of sets of positions, each a 64-bit Roaring bitmap in its portable form.
//! 4. The CRC-32 of all that.
//!
//! A record holds names of files and positions, and never a value of a row.

use bytes::Bytes;
use roaring::RoaringTreemap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, LiveFile, Result, Table, json};

const VERSION: u32 = 1;

pub(super) fn encode<'a>(
    header: &impl Serialize,
    sets: impl IntoIterator<Item = &'a RoaringTreemap>,
) -> Result<Bytes> {
    let header = json::to_text(header)?;
    let mut bytes = [
        &VERSION.to_le_bytes()[..],
        &(header.len() as u32).to_le_bytes(),
        &header,
    ]
    .concat();
    for set in sets {
        let mut set = set.clone();
        set.optimize();
        set.serialize_into(&mut bytes).map_err(Error::internal)?;
    }
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    Ok(bytes.into())
}

fn decode<H: DeserializeOwned>(bytes: &[u8]) -> Option<(H, Vec<RoaringTreemap>)> {
    let (body, crc) = bytes.split_last_chunk()?;
    let body = Some(body).filter(|body| crc32fast::hash(body) == u32::from_le_bytes(*crc))?;
    let (length, rest) = body
        .strip_prefix(&VERSION.to_le_bytes())?
        .split_first_chunk()?;
    let (header, mut rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    let mut sets = Vec::new();
    while !rest.is_empty() {
        sets.push(RoaringTreemap::deserialize_from(&mut rest).ok()?);
    }
    Some((serde_json::from_slice(header).ok()?, sets))
}

impl Table {
    /// The header and the sets of a file's record. One that is damaged or of a later version counts as none.
    pub(super) async fn attachment<H: DeserializeOwned>(
        &self,
        file: &LiveFile,
        name: &str,
    ) -> Result<Option<(H, Vec<RoaringTreemap>)>> {
        let footer = self.io.footer(file.location(), file.size()).await?;
        let Some(range) =
            inlay_parquet::attachment(&footer, name).filter(|range| range.end <= file.size())
        else {
            return Ok(None);
        };
        Ok(decode(
            &self
                .io
                .storage()
                .read_ranges(file.location(), &[range])
                .await?
                .concat(),
        ))
    }
}
