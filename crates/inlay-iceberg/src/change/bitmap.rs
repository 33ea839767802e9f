//! For `serde(with)`: the portable form of a 64-bit Roaring bitmap, in Base64.

use base64::prelude::{BASE64_STANDARD, Engine};
use roaring::RoaringTreemap;
use serde::{Deserialize, Deserializer, Serializer, de, ser};

pub(crate) fn serialize<S: Serializer>(rows: &RoaringTreemap, to: S) -> Result<S::Ok, S::Error> {
    let (mut rows, mut bytes) = (rows.clone(), Vec::new());
    rows.optimize();
    rows.serialize_into(&mut bytes)
        .map_err(ser::Error::custom)?;
    to.serialize_str(&BASE64_STANDARD.encode(bytes))
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<RoaringTreemap, D::Error> {
    let bytes = BASE64_STANDARD.decode(String::deserialize(from)?);
    RoaringTreemap::deserialize_from(&*bytes.map_err(de::Error::custom)?).map_err(de::Error::custom)
}
