//! The public futures must box their work. The compiler lays a future out with all that it awaits, and gives up at a
//! depth of 128, but often only in a release build. This crate has half of that depth, which leaves the rest to a user's code.
#![recursion_limit = "64"]

use datafusion::prelude::SessionConfig;
use inlay_datafusion::{Result, Session, Warehouse};

/// Asking for the size makes a debug build lay the future out at once.
fn small<F: Future>(future: F) -> F {
    let bytes = size_of_val(&future);
    assert!(bytes < 16_384, "the future takes {bytes} bytes");
    future
}

#[tokio::test]
async fn the_public_futures_are_shallow_and_small() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().to_string_lossy();
    let warehouse = small(Warehouse::open(&path)).await?;
    let session = Session::new(warehouse.clone(), SessionConfig::new())?;

    _ = small(session.run("CREATE TEMPORARY TABLE t (n INT)")).await?;
    _ = small(session.sql("FROM t")).await?;
    assert!(small(session.is_temporary("t")).await?);
    small(warehouse.settle()).await;
    small(Warehouse::builder().location(path).open()).await?;
    Ok(())
}
