//! The builder of statements: parameters, reports and warnings.

use datafusion::scalar::ScalarValue;
use inlay_datafusion::{Outcome, Result, error_message};

use crate::fixture::Fixture;

async fn warnings(fixture: &Fixture, sql: &str) -> Vec<String> {
    fixture.session.statement(sql).run().await.unwrap().warnings
}

#[tokio::test]
async fn parameters_go_by_number_and_by_name() -> Result<()> {
    let fixture = Fixture::new("CREATE TABLE t (id INT, s STRING)").await;
    let insert = fixture
        .session
        .statement("INSERT INTO t VALUES ($2, $text), ($1, $3)");
    let insert = insert
        .bind(1)
        .bind_named("text", "'); --")
        .bind(2)
        .bind(ScalarValue::Null);
    let response = insert.run().await?;
    assert_eq!(
        response.report().map(|report| (report.verb, report.rows)),
        Some(("INSERT", 2))
    );
    assert_eq!(
        fixture.rows("SELECT * FROM t ORDER BY id").await,
        "1 NULL; 2 '); --"
    );

    let query = fixture.session.statement("SELECT $1").bind(1).run().await?;
    assert!(query.report().is_none() && matches!(query.outcome, Outcome::Rows(_)));
    let delete = fixture
        .session
        .statement("DELETE FROM t WHERE id IN ($1, $2)");
    assert!(error_message(&delete.bind(1).run().await.unwrap_err()).contains("$2"));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn each_statement_gets_its_own_warnings() {
    let fixture = Fixture::new("CREATE TABLE t (id INT)").await;
    let copy = |name: &str, extra: &str| {
        let file = fixture.folder.path().join(name);
        std::fs::write(&file, format!("id,{extra}\n1,2\n")).unwrap();
        let warning = format!(
            "{}: left out {extra}, which the table lacks",
            file.display()
        );
        (format!("COPY t FROM '{}'", file.display()), vec![warning])
    };
    let (first, second) = (copy("a.csv", "colour"), copy("b.csv", "size"));
    let at_once = futures::join!(warnings(&fixture, &first.0), warnings(&fixture, &second.0));
    assert_eq!(at_once, (first.1.clone(), second.1.clone()));

    fixture.run(&format!("BEGIN; {}", first.0)).await;
    assert_eq!(warnings(&fixture, &second.0).await, second.1);
    let ignored = "ALTER TABLE t SET TBLPROPERTIES ('write.wap.enabled' = 'true')";
    let expected = "Inlay does not apply write.wap.enabled = 'true' of default.t";
    assert_eq!(warnings(&fixture, ignored).await, [expected]);
    assert!(warnings(&fixture, "COMMIT").await.is_empty());

    // The second attempt reads the file again.
    let other = fixture.other().await;
    (fixture.probe).before("commit", async move {
        other.run("ALTER TABLE t ALTER COLUMN id TYPE BIGINT").await
    });
    assert_eq!(warnings(&fixture, &first.0).await, first.1);
}
