//! Deletion vectors: a bitmap for one data file, at a place in a Puffin file that the manifest gives.

use std::ops::Range;

use iceberg::metadata_columns::RESERVED_FIELD_ID_POS;
use roaring::RoaringTreemap;
use serde_json::json;

use crate::{Error, LiveFile, Result, Table};

const MAGIC: [u8; 4] = [0xD1, 0xD3, 0x39, 0x64];

const PUFFIN_MAGIC: &[u8] = b"PFA1";
const NO_FLAGS: [u8; 4] = [0; 4];

/// A Puffin file with the deletion vector of one data file, and the place of that vector in it.
pub(super) fn encode(
    data_file: &str,
    rows: &mut RoaringTreemap,
) -> Result<(Vec<u8>, Range<usize>)> {
    let mut body = MAGIC.to_vec();
    rows.optimize();
    rows.serialize_into(&mut body).map_err(Error::internal)?;
    let (length, crc) = (
        u32::try_from(body.len()).map_err(Error::internal)?,
        crc32fast::hash(&body),
    );
    let mut file = [
        PUFFIN_MAGIC,
        &length.to_be_bytes(),
        &body,
        &crc.to_be_bytes(),
    ]
    .concat();
    let blob = PUFFIN_MAGIC.len()..file.len();

    let footer = json!({
        "blobs": [{
            "type": "deletion-vector-v1",
            "fields": [RESERVED_FIELD_ID_POS],
            "snapshot-id": -1,
            "sequence-number": -1,
            "offset": blob.start,
            "length": blob.len(),
            "properties": {"referenced-data-file": data_file, "cardinality": rows.len().to_string()},
        }],
        "properties": {"created-by": concat!("inlay ", env!("CARGO_PKG_VERSION"))},
    })
    .to_string();
    end_with_footer(&mut file, &footer);
    Ok((file, blob))
}

fn end_with_footer(file: &mut Vec<u8>, footer: &str) {
    let length = (footer.len() as u32).to_le_bytes();
    file.extend(
        [
            PUFFIN_MAGIC,
            footer.as_bytes(),
            &length,
            &NO_FLAGS,
            PUFFIN_MAGIC,
        ]
        .concat(),
    );
}

/// A Puffin file whose vectors are where they were, but name their data files by other locations.
///
/// Gives `None` if it has no footer, or a compressed one.
pub(crate) fn with_moved_files(puffin: &[u8], moved: impl Fn(&str) -> String) -> Option<Vec<u8>> {
    let (rest, length) = puffin
        .strip_suffix(PUFFIN_MAGIC)?
        .strip_suffix(&NO_FLAGS)?
        .split_last_chunk()?;
    let (blobs, footer) = rest.split_at(
        rest.len()
            .checked_sub(u32::from_le_bytes(*length) as usize)?,
    );
    let mut footer: serde_json::Value = serde_json::from_slice(footer).ok()?;
    for blob in footer.get_mut("blobs")?.as_array_mut()? {
        if let Some(serde_json::Value::String(file)) =
            blob.pointer_mut("/properties/referenced-data-file")
        {
            *file = moved(file);
        }
    }
    let mut file = blobs.strip_suffix(PUFFIN_MAGIC)?.to_vec();
    end_with_footer(&mut file, &footer.to_string());
    Some(file)
}

impl Table {
    pub(super) async fn deletion_vector(&self, file: &LiveFile) -> Result<RoaringTreemap> {
        let (data, failed) = (&file.data, |cause: &str| {
            Error::damaged(file.location(), cause)
        });
        let place = [data.content_offset(), data.content_size_in_bytes()];
        let range = match (place, data.referenced_data_file()) {
            ([Some(start @ 0..), Some(size @ 1..)], Some(_)) => {
                start as u64..start as u64 + size as u64
            }
            _ => return Err(failed("the manifest does not place its deletion vector")),
        };
        file.check_readable(self)?;
        let blob = self
            .io
            .storage()
            .read_ranges(file.location(), &[range])
            .await?;
        (parse(&blob.concat()).filter(|rows| rows.len() == data.record_count()))
            .ok_or_else(|| failed("a deletion vector is damaged"))
    }
}

/// A length, the magic bytes, the bitmap, and a CRC-32 of those two. Both numbers are big-endian.
fn parse(blob: &[u8]) -> Option<RoaringTreemap> {
    let (length, rest) = blob.split_first_chunk()?;
    let (body, crc) = rest.split_last_chunk()?;
    let is_whole = u32::from_be_bytes(*length) as usize == body.len()
        && u32::from_be_bytes(*crc) == crc32fast::hash(body);
    RoaringTreemap::deserialize_from(body.strip_prefix(&MAGIC).filter(|_| is_whole)?).ok()
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn sealed(body: &[u8]) -> Vec<u8> {
        let (length, crc) = (body.len() as u32, crc32fast::hash(body));
        [&length.to_be_bytes(), body, &crc.to_be_bytes()].concat()
    }

    #[test]
    fn damage_is_refused_and_under_a_fresh_checksum_does_no_harm() {
        let rows = RoaringTreemap::from_iter([0, 7, 70_000, 1 << 33]);
        let mut body = MAGIC.to_vec();
        rows.serialize_into(&mut body).unwrap();
        let blob = sealed(&body);
        assert_eq!(parse(&blob).as_ref(), Some(&rows));
        assert!((0..blob.len()).all(|length| parse(&blob[..length]).is_none()));

        let mut rng = StdRng::seed_from_u64(6);
        for _ in 0..2000 {
            let (mut blob, mut body, flip) =
                (blob.clone(), body.clone(), rng.random_range(1..=255u8));
            *blob.choose_mut(&mut rng).unwrap() ^= flip;
            assert_eq!(parse(&blob), None);
            *body.choose_mut(&mut rng).unwrap() ^= flip;
            assert!(parse(&sealed(&body)).is_none_or(|other| other.len() <= rows.len()));
        }
    }
}
