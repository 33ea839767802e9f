//! Five writers of transactions and upkeep take turns in a seeded order, and a model replays what committed.

use std::collections::BTreeMap;

use inlay_datafusion::{ErrorKind, error_kind};
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::by_row::properties;
use crate::fixture::Fixture;

const WRITERS: i64 = 5;
const ROWS: i64 = 200;

const UPKEEP: [&str; 4] = [
    "OPTIMIZE t",
    "CALL system.rewrite_data_files('t', 'sort', 'v DESC, id', options => map('rewrite-all', 'true'))",
    "CALL system.rewrite_manifests('t')",
    "CALL system.expire_snapshots('t', now(), 25)",
];

/// `id`, `k` and `v`, by a number that a row keeps for life.
type Rows = BTreeMap<u64, [i64; 3]>;

/// Each statement is about some ids.
#[derive(Debug, Clone)]
enum Action {
    Read,
    Add(i64),
    Delete,
    /// To the other partition.
    Move,
    Upsert(i64),
    Insert,
}

#[derive(Debug, Clone)]
struct Statement {
    /// Numbers the rows that it adds.
    number: u64,
    action: Action,
    ids: Vec<i64>,
}

impl Statement {
    fn sql(&self) -> String {
        let ids = self.ids.iter().join(", ");
        match self.action {
            Action::Read => format!("FROM t WHERE id IN ({ids}) ORDER BY id, k, v"),
            Action::Add(n) => format!("UPDATE t SET v = v + {n} WHERE id IN ({ids})"),
            Action::Delete => format!("DELETE FROM t WHERE id IN ({ids})"),
            Action::Move => format!("UPDATE t SET k = 1 - k WHERE id IN ({ids})"),
            Action::Upsert(n) => format!(
                "MERGE INTO t USING (SELECT unnest([{ids}]) AS id) s ON t.id = s.id
                WHEN MATCHED THEN UPDATE SET v = v + {n} WHEN NOT MATCHED THEN INSERT VALUES (s.id, 0, {n})"
            ),
            Action::Insert => format!("INSERT INTO t SELECT unnest([{ids}]), 0, {}", self.number),
        }
    }

    /// Runs it on the model, and returns what the real one must have.
    fn apply(&self, rows: &mut Rows) -> String {
        let is_wanted = |row: &[i64; 3]| self.ids.contains(&row[0]);
        let found = Vec::from_iter(rows.values().copied().filter(is_wanted));
        let (mut new, wanted) = (Vec::new(), rows.values_mut().filter(|row| is_wanted(row)));
        match self.action {
            Action::Read => return shown(found),
            Action::Add(n) => wanted.for_each(|row| row[2] += n),
            Action::Delete => rows.retain(|_, row| !is_wanted(row)),
            Action::Move => wanted.for_each(|row| row[1] = 1 - row[1]),
            Action::Upsert(n) => {
                wanted.for_each(|row| row[2] += n);
                let absent = self
                    .ids
                    .iter()
                    .filter(|id| found.iter().all(|row| row[0] != **id));
                new.extend(absent.map(|&id| [id, 0, n]));
            }
            Action::Insert => new.extend(self.ids.iter().map(|&id| [id, 0, self.number as i64])),
        }
        let matched = if matches!(self.action, Action::Insert) {
            0
        } else {
            found.len()
        };
        let count = matched + new.len();
        rows.extend((self.number * 1000..).zip(new));
        count.to_string()
    }
}

fn shown(rows: impl IntoIterator<Item = [i64; 3]>) -> String {
    rows.into_iter()
        .sorted()
        .map(|row| row.iter().join(" "))
        .join("; ")
}

fn first_rows() -> Rows {
    (0..ROWS).map(|id| (id as u64, [id, 0, 0])).collect()
}

/// A transaction, with how many had committed when it began, and what each statement gave.
#[derive(Debug, Default)]
struct Transaction {
    began_after: usize,
    to_run: Vec<Statement>,
    ran: Vec<(Statement, String)>,
}

/// The committed transactions in their order, and the rows in the end.
struct History {
    committed: Vec<Transaction>,
    conflicts: usize,
    rows: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Workload {
    /// Each writer keeps to its own rows.
    Apart,
    /// Some statements read or change a few rows that all share.
    Shared,
    /// Each changes a row of its own after it has read those of all.
    Skew,
}

impl Workload {
    fn transaction(self, writer: i64, number: u64, random: &mut StdRng) -> Vec<Statement> {
        let mut all = Vec::new();
        // This row is never deleted, so each transaction changes something, and takes its place at its commit.
        let mut add = |action, ids| all.push((action, ids));
        add(Action::Add(1), vec![writer]);
        for _ in 0..random.random_range(1..3) {
            let count = [1, 1, 2, 3, 18][random.random_range(0..5)];
            let own =
                (0..count).map(|_| writer + WRITERS * random.random_range(1..ROWS / WRITERS + 4));
            let mut ids = Vec::from_iter(own.unique());
            if self == Self::Shared && random.random_bool(0.5) {
                ids = vec![[7, 8, 9, ROWS + 1][random.random_range(0..4)]];
            }
            let n = random.random_range(1..1000);
            match random.random_range(0..12) {
                0..2 => add(Action::Read, ids),
                2..6 => add(Action::Add(n), ids),
                6..9 => add(Action::Upsert(n), ids),
                9 => add(Action::Delete, ids[..1].to_vec()),
                10 => add(Action::Move, ids[..1].to_vec()),
                _ => add(Action::Insert, ids[..1].to_vec()),
            }
        }
        if self == Self::Skew {
            add(Action::Read, Vec::from_iter(0..WRITERS));
        }
        let statement = |((action, ids), number)| Statement {
            number,
            action,
            ids,
        };
        all.into_iter().zip(number * 10..).map(statement).collect()
    }

    async fn run(
        self,
        format: u8,
        rewrite: &str,
        isolation: &str,
        seed: u64,
        transactions: u64,
    ) -> History {
        let upkeep = Fixture::new(&format!(
            "CREATE TABLE t (id BIGINT, k BIGINT, v BIGINT) PARTITIONED BY (k) {};
            INSERT INTO t SELECT value, 0, 0 FROM range({ROWS}) ORDER BY 1; CREATE INDEX ON t (id)",
            properties(format, rewrite, isolation)
        ))
        .await;
        let (mut writers, mut random) = (Vec::new(), StdRng::seed_from_u64(seed));
        for _ in 0..WRITERS {
            writers.push((upkeep.other().await, None::<Transaction>));
        }
        let (mut committed, mut conflicts, mut begun) = (Vec::new(), 0, 0);
        while begun < transactions || writers.iter().any(|(_, open)| open.is_some()) {
            if random.random_bool(0.05) {
                upkeep
                    .run(UPKEEP[random.random_range(0..UPKEEP.len())])
                    .await;
            }
            let writer = random.random_range(0..WRITERS);
            let (session, open) = &mut writers[writer as usize];
            let Some(mut transaction) = open.take() else {
                if begun < transactions {
                    begun += 1;
                    session.run("BEGIN").await;
                    *open = Some(Transaction {
                        began_after: committed.len(),
                        to_run: self.transaction(writer, begun, &mut random),
                        ran: Vec::new(),
                    });
                }
                continue;
            };
            if let Some(statement) = transaction.to_run.pop() {
                let result = session.rows(&statement.sql()).await;
                transaction.ran.push((statement, result));
                *open = Some(transaction);
            } else if let Err(error) = session.try_run("COMMIT").await {
                assert_eq!(error_kind(&error), ErrorKind::Conflict, "{error}");
                conflicts += 1;
            } else {
                committed.push(transaction);
            }
        }
        let fresh = upkeep.other().await;
        fresh.run("CALL system.verify_table('t')").await;
        if format == 3 {
            // No statement changes an id, and those of the first rows were their row ids.
            let strays = format!(
                "SELECT count(*) - count(DISTINCT _row_id), count(*) FILTER (WHERE _row_id < {ROWS} AND _row_id <> id) AS n FROM t"
            );
            assert_eq!(fresh.rows(&strays).await, "0 0");
        }
        History {
            committed,
            conflicts,
            rows: fresh.rows("FROM t ORDER BY id, k, v").await,
        }
    }
}

impl History {
    /// Whether running the transactions one after another gives each result, and the same rows.
    fn is_serial(&self) -> bool {
        let mut rows = first_rows();
        let mut statements = self.committed.iter().flat_map(|of| &of.ran);
        statements.all(|(statement, result)| statement.apply(&mut rows) == *result)
            && shown(rows.into_values()) == self.rows
    }

    /// Each transaction saw the state at its start, and changed no row that another had changed since.
    fn check_snapshot_isolation(&self) {
        let mut states = vec![first_rows()];
        for transaction in &self.committed {
            let (before, mut now) = (
                &states[transaction.began_after],
                states.last().unwrap().clone(),
            );
            let mut after = before.clone();
            for (statement, result) in &transaction.ran {
                assert_eq!(statement.apply(&mut after), *result, "{statement:?}");
            }
            let all = before.keys().chain(after.keys()).unique();
            for row in all.filter(|row| before.get(row) != after.get(row)) {
                assert_eq!(now.remove(row).as_ref(), before.get(row), "{transaction:?}");
                now.extend(after.get(row).map(|values| (*row, *values)));
            }
            states.push(now);
        }
        assert_eq!(shown(states.pop().unwrap().into_values()), self.rows);
    }
}

/// `INLAY_HISTORIES` asks for more seeds than one.
fn seeds(first: u64) -> impl Iterator<Item = u64> {
    let count = std::env::var("INLAY_HISTORIES").map_or(1, |count| count.parse().unwrap());
    (first..).step_by(100).take(count)
}

async fn check_apart(format: u8, rewrite: &str, isolation: &str, first_seed: u64) {
    for seed in seeds(first_seed) {
        let history = Workload::Apart
            .run(format, rewrite, isolation, seed, 20)
            .await;
        assert_eq!(history.conflicts, 0, "seed {seed}");
        assert!(history.is_serial(), "seed {seed}");
    }
}

#[tokio::test]
async fn writers_of_different_rows_all_commit_in_format_2() {
    check_apart(2, "auto", "serializable", 1).await;
    check_apart(2, "pages", "snapshot", 2).await;
}

#[tokio::test]
async fn writers_of_different_rows_all_commit_in_format_3() {
    check_apart(3, "auto", "serializable", 3).await;
    check_apart(3, "files", "serializable", 4).await;
}

#[tokio::test]
async fn writers_of_shared_rows_are_serializable() {
    for (format, rewrite, first_seed) in [(2, "auto", 5), (3, "pages", 6)] {
        for seed in seeds(first_seed) {
            let history = Workload::Shared
                .run(format, rewrite, "serializable", seed, 20)
                .await;
            assert!(history.is_serial(), "seed {seed}");
            assert!(
                (1..16).contains(&history.conflicts),
                "seed {seed}: {}",
                history.conflicts
            );
        }
    }
}

#[tokio::test]
async fn snapshot_isolation_loses_no_change_of_a_shared_row() {
    for (format, rewrite, first_seed) in [(3, "auto", 7), (2, "files", 8)] {
        for seed in seeds(first_seed) {
            let history = Workload::Shared
                .run(format, rewrite, "snapshot", seed, 20)
                .await;
            history.check_snapshot_isolation();
        }
    }
}

#[tokio::test]
async fn write_skew_passes_snapshot_isolation_only() {
    let strict = Workload::Skew.run(2, "auto", "serializable", 9, 8).await;
    assert!(strict.is_serial() && strict.conflicts > 0);
    let lax = Workload::Skew.run(2, "auto", "snapshot", 9, 8).await;
    assert!(!lax.is_serial() && lax.conflicts == 0);
    lax.check_snapshot_isolation();
}
