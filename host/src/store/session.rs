//! Somewhere to run statements: a pool, a connection or a transaction.

use std::sync::Arc;

use sqlx::AssertSqlSafe;
use tokio::sync::{Mutex, MutexGuard};

use super::connect::Connection;
use super::row::Row;
use super::sql::{Arguments, Dialect, MOST_VALUES, Sql};
use super::{Pool, fault};
use crate::record::{Kind, Value};
use crate::{Error, Result};

pub(crate) enum Transaction<'c> {
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::Transaction<'c, sqlx::Sqlite>),
    #[cfg(feature = "postgres")]
    Postgres(sqlx::Transaction<'c, sqlx::Postgres>),
}

/// A transaction is rolled back if its session is dropped.
pub(crate) struct Session<'c> {
    link: Link<'c>,
    dialect: Dialect,
    label: Arc<str>,
}

enum Link<'c> {
    Pool(Pool),
    Connection(Mutex<Connection>),
    Transaction(Mutex<Transaction<'c>>),
}

/// Runs `$body` with a query and the executor that it belongs on.
macro_rules! run {
    ($session:expr, $sql:expr, |$query:ident, $executor:ident| $body:expr) => {
        match $sql.arguments {
            #[cfg(feature = "sqlite")]
            Arguments::Sqlite(arguments) => run!(@on Sqlite, $session, $sql.text, arguments, $query, $executor, $body),
            #[cfg(feature = "postgres")]
            Arguments::Postgres(arguments) => run!(@on Postgres, $session, $sql.text, arguments, $query, $executor, $body),
        }
        .map_err(|error| $session.failed(error))
    };
    (@on $driver:ident, $session:expr, $text:expr, $arguments:expr, $query:ident, $executor:ident, $body:expr) => {{
        let $query = sqlx::query_with::<sqlx::$driver, _>(AssertSqlSafe($text), $arguments);
        #[allow(unreachable_patterns, reason = "a build may have one driver")]
        match &$session.link {
            Link::Pool(Pool::$driver($executor)) => $body,
            Link::Connection(connection) => match &mut *connection.lock().await {
                Connection::$driver(connection) => {
                    let $executor = &mut **connection;
                    $body
                }
                _ => Err(sqlx::Error::PoolClosed),
            },
            Link::Transaction(transaction) => match &mut *transaction.lock().await {
                Transaction::$driver(transaction) => {
                    let $executor = &mut **transaction;
                    $body
                }
                _ => Err(sqlx::Error::PoolClosed),
            },
            _ => Err(sqlx::Error::PoolClosed),
        }
    }};
}

impl<'c> Session<'c> {
    pub(super) fn on_pool(pool: &Pool, label: &Arc<str>) -> Self {
        Self { dialect: pool.dialect(), link: Link::Pool(pool.clone()), label: label.clone() }
    }

    pub(super) fn on_connection(connection: Connection, label: &Arc<str>) -> Self {
        let dialect = match connection {
            #[cfg(feature = "sqlite")]
            Connection::Sqlite(_) => Dialect::Sqlite,
            #[cfg(feature = "postgres")]
            Connection::Postgres(_) => Dialect::Postgres,
        };
        Self { dialect, link: Link::Connection(Mutex::new(connection)), label: label.clone() }
    }

    /// Begins a write transaction on the session's connection. The future must not be dropped.
    pub(crate) async fn begin(&mut self) -> Result<Session<'_>> {
        use sqlx::Connection as _;
        let Link::Connection(connection) = &mut self.link else {
            return Err(Error::Invalid("this needs a connection".to_owned()));
        };
        let begun = match connection.get_mut() {
            #[cfg(feature = "sqlite")]
            Connection::Sqlite(it) => {
                it.begin_with("BEGIN IMMEDIATE").await.map(Transaction::Sqlite)
            }
            #[cfg(feature = "postgres")]
            Connection::Postgres(it) => it.begin().await.map(Transaction::Postgres),
        };
        let begun = begun.map_err(|error| fault::failed(&self.label, error))?;
        Ok(Session::in_transaction(begun, &self.label))
    }

    pub(super) fn in_transaction(transaction: Transaction<'c>, label: &Arc<str>) -> Self {
        let dialect = match transaction {
            #[cfg(feature = "sqlite")]
            Transaction::Sqlite(_) => Dialect::Sqlite,
            #[cfg(feature = "postgres")]
            Transaction::Postgres(_) => Dialect::Postgres,
        };
        Self { dialect, link: Link::Transaction(Mutex::new(transaction)), label: label.clone() }
    }

    pub(super) fn dialect(&self) -> Dialect {
        self.dialect
    }

    pub(super) fn label(&self) -> &str {
        &self.label
    }

    pub(super) fn failed(&self, error: sqlx::Error) -> Error {
        fault::failed(&self.label, error)
    }

    /// The driver's transaction, for the job queue to write in.
    pub(crate) async fn transaction(&self) -> Result<MutexGuard<'_, Transaction<'c>>> {
        match &self.link {
            Link::Transaction(transaction) => Ok(transaction.lock().await),
            _ => Err(Error::Invalid("this needs a transaction".to_owned())),
        }
    }

    pub(crate) async fn commit(self) -> Result<()> {
        let Link::Transaction(transaction) = self.link else { return Ok(()) };
        let committed = each_driver!(transaction.into_inner(), Transaction(transaction) => transaction.commit().await);
        committed.map_err(|error| fault::failed(&self.label, error))
    }

    pub(super) fn sql(&self) -> Sql {
        let arguments = match self.dialect {
            #[cfg(feature = "sqlite")]
            Dialect::Sqlite => Arguments::Sqlite(Default::default()),
            #[cfg(feature = "postgres")]
            Dialect::Postgres => Arguments::Postgres(Default::default()),
            #[allow(unreachable_patterns, reason = "a build may have both drivers")]
            _ => unreachable!("a session's dialect is that of its driver"),
        };
        Sql { text: String::with_capacity(256), arguments, dialect: self.dialect }
    }

    /// Returns the number of rows that were written.
    pub(super) async fn execute(&self, sql: Sql) -> Result<u64> {
        run!(self, sql, |query, executor| query
            .execute(executor)
            .await
            .map(|done| done.rows_affected()))
    }

    pub(super) async fn fetch(&self, sql: Sql) -> Result<Vec<Row>> {
        run!(self, sql, |query, executor| query.try_map(Row::try_from).fetch_all(executor).await)
    }

    pub(super) async fn fetch_one(&self, sql: Sql) -> Result<Option<Row>> {
        Ok(self.fetch(sql).await?.pop())
    }

    /// The first column of the only row.
    pub(super) async fn fetch_integer(&self, sql: Sql) -> Result<Option<i64>> {
        Ok(self.fetch_one(sql).await?.and_then(|mut row| row.maybe_integer()))
    }

    /// Runs one statement that binds nothing.
    pub(super) async fn run(&self, statement: impl AsRef<str>) -> Result<()> {
        let mut sql = self.sql();
        sql.push(statement);
        self.execute(sql).await.map(drop)
    }

    /// Runs `before`, a table `given` of these rows, and `after`, in as few statements as fit.
    /// Returns whatever rows they return.
    pub(super) async fn with_rows<const N: usize>(
        &self,
        before: &str,
        kinds: [Kind; N],
        rows: &[[Value; N]],
        after: &str,
    ) -> Result<Vec<Row>> {
        let mut returned = Vec::new();
        for rows in rows.chunks(MOST_VALUES / N) {
            let mut sql = self.sql();
            sql.push(before)
                .push(" ")
                .rows(&kinds, rows.len(), |row, column| &rows[row][column])
                .push(" ")
                .push(after);
            returned.extend(self.fetch(sql).await?);
        }
        Ok(returned)
    }

    /// Prepares a statement without running it, and returns casts to its parameters' types.
    pub(super) async fn parameter_types(&self, statement: String) -> Result<Vec<String>> {
        use sqlx::{Executor, SqlSafeStr, Statement, TypeInfo};
        let Link::Pool(pool) = &self.link else { return Ok(Vec::new()) };
        let statement = AssertSqlSafe(statement).into_sql_str();
        each_driver!(pool, Pool(pool) => {
            let prepared = pool.prepare(statement).await.map_err(|error| self.failed(error))?;
            let types = prepared.parameters().and_then(|parameters| parameters.left()).unwrap_or_default();
            // The driver spells built-in types in capitals, and `bpchar` as the one-character type.
            let cast = |name: &str| format!("::{}", if name == "CHAR" { "bpchar" } else { name });
            Ok(types.iter().map(|found| cast(found.name())).collect())
        })
    }

    /// Holds a named lock until the transaction ends. A SQLite writer holds every lock already.
    pub(crate) async fn lock_named(&self, name: &str) -> Result<()> {
        if self.dialect == Dialect::Postgres {
            self.execute(sql!(self, "SELECT pg_advisory_xact_lock(hashtext('tripline.' || current_schema()), hashtext(?))", name)).await?;
        }
        Ok(())
    }
}

/// Runs [`Session::with_rows`] with a row of the given columns for each item of a list.
macro_rules! with_rows {
    ($session:expr, $before:expr, for $item:pat in $items:expr => [$($column:expr),+ $(,)?], $after:expr) => {{
        let mut kinds = None;
        let rows: Vec<_> = $items.into_iter().map(|$item| {
            let cells = [$($crate::store::sql::cell(&$column)),+];
            kinds.get_or_insert(cells.each_ref().map(|(kind, _)| *kind));
            cells.map(|(_, value)| value)
        }).collect();
        match kinds {
            Some(kinds) => $session.with_rows($before, kinds, &rows, $after).await,
            None => Ok(Vec::new()),
        }
    }};
}
pub(super) use with_rows;
