//! Adds Inlay to a `SessionContext`, and upserts one of that context's own tables into Iceberg.

use std::error::Error;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::prelude::SessionContext;
use datafusion::scalar::ScalarValue;
use inlay_datafusion::{Session, Warehouse};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let ctx = SessionContext::new();
    let inlay = Session::attach(
        &ctx,
        Warehouse::open(&folder.path().to_string_lossy()).await?,
    )?;

    inlay
        .sql("CREATE TABLE inlay.default.stock (sku STRING NOT NULL, units BIGINT)")
        .await?;
    inlay
        .sql("INSERT INTO inlay.default.stock VALUES ('bolt', 10), ('nut', 20), ('pin', 1)")
        .await?;

    let skus: ArrayRef = Arc::new(StringArray::from(vec!["nut", "screw"]));
    let units: ArrayRef = Arc::new(Int64Array::from(vec![18, 7]));
    ctx.register_batch(
        "counted",
        RecordBatch::try_from_iter([("sku", skus), ("units", units)])?,
    )?;
    let upsert = "MERGE INTO inlay.default.stock s USING counted c ON s.sku = c.sku
        WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *";
    inlay.sql(upsert).await?;

    // Plain DataFusion SQL works too. Like any DataFrame, the write runs when it is collected.
    let delete = ctx
        .sql("DELETE FROM inlay.default.stock WHERE units < $1")
        .await?;
    delete
        .with_param_values(vec![ScalarValue::from(5i64)])?
        .collect()
        .await?;

    ctx.sql("SELECT * FROM inlay.default.stock ORDER BY sku")
        .await?
        .show()
        .await?;
    Ok(())
}
