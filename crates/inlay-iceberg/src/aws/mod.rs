//! Who Inlay is to AWS.
//!
//! - [`Identity`] finds credentials and a region, by properties and then by AWS's own chain.
//! - [`Signer`] signs the requests to a catalog with them.

mod identity;
mod signer;

pub(crate) use self::identity::{Identity, is_identity_property, variable};
pub(crate) use self::signer::Signer;
