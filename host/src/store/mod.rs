//! Everything that is stored, in SQLite or PostgreSQL. This is the only module that knows SQL.
//!
//! Each statement is written once. [`sql::Sql`] spells the few parts in which the dialects differ.

/// Runs the same code on whichever driver a value holds.
macro_rules! each_driver {
    ($value:expr, $enum:ident($inner:pat) => $body:expr) => {
        match $value {
            #[cfg(feature = "sqlite")]
            $enum::Sqlite($inner) => $body,
            #[cfg(feature = "postgres")]
            $enum::Postgres($inner) => $body,
        }
    };
}
pub(crate) use each_driver;

/// A statement in which each `?` binds the next value.
macro_rules! sql {
    ($session:expr, $text:expr $(, $value:expr)* $(,)?) => {
        $session.sql().with($text, &[$(&$value),*])
    };
}

mod append;
mod batches;
mod bin;
mod capture;
mod catalog;
mod connect;
mod declared;
mod endpoints;
mod fault;
mod flows;
mod history;
mod insert;
mod jobs;
mod migrate;
#[cfg(feature = "salesforce")]
mod polls;
mod prune;
mod receipts;
mod records;
mod row;
mod select;
mod session;
#[cfg(feature = "salesforce")]
mod shadows;
mod sql;
mod statistics;
mod tables;
mod tally;
mod tasks;
mod trace;
mod workers;

use std::sync::Arc;

pub(crate) use self::append::Append;
pub(crate) use self::batches::BatchStep;
pub use self::batches::{BatchJob, BatchState};
pub(crate) use self::capture::Captured;
pub(crate) use self::connect::{Address, Pool};
pub use self::endpoints::EndpointStatus;
pub(crate) use self::endpoints::Reservation;
pub(crate) use self::fault::{is_transient, refusal};
pub use self::flows::{ActionProgress, FlowProgress};
pub(crate) use self::history::{History, Unkeyed};
pub(crate) use self::jobs::{Dispatch, ENDPOINT_CLOSED, Held, JobRow, NewJob, Report};
pub use self::jobs::{FailureGroup, Job, JobFailure, JobFilter, JobKind, JobState};
#[cfg(feature = "salesforce")]
pub(crate) use self::polls::PollRow;
pub(crate) use self::row::from_json;
pub(crate) use self::select::KeyScan;
pub(crate) use self::session::{Session, Transaction};
#[cfg(feature = "salesforce")]
pub use self::shadows::PollRejection;
#[cfg(feature = "salesforce")]
pub(crate) use self::shadows::Shadow;
pub use self::tally::Activity;
pub(crate) use self::tasks::{NewTask, Releasable, Task, TaskState, TaskUpdate, WaitingTask};
pub(crate) use self::trace::preview;
pub use self::trace::{FieldChange, Outcome, Pending, Trace, TraceEntry, TraceStep};
pub use self::workers::WorkerStatus;
use crate::Result;

/// A database. It is cheap to clone.
#[derive(Clone)]
pub(crate) struct Store(Arc<Pools>);

struct Pools {
    /// On SQLite, one connection, at which writers queue fairly instead of polling for the lock.
    writer: Pool,
    reader: Pool,
    /// For heartbeats, which must get through while every other connection waits on a dead worker.
    pulse: Pool,
    /// For small inserts, whose plans are worth keeping. On SQLite it is the writer.
    appender: Pool,
    /// Names the database in messages. It holds no password.
    label: Arc<str>,
    /// Tells this process's connections from other processes'.
    instance: String,
}

impl Store {
    /// Begins a write transaction.
    pub(crate) async fn begin(&self) -> Result<Session<'static>> {
        let transaction =
            self.0.writer.begin().await.map_err(|error| fault::failed(&self.0.label, error))?;
        Ok(Session::in_transaction(transaction, &self.0.label))
    }

    /// Waits for a connection on which to do nothing but insert.
    pub(crate) async fn appender(&self) -> Result<Session<'static>> {
        let Pools { appender, writer, label, .. } = &*self.0;
        // An insert that waits for a locked table must hold up none into another.
        let pool = if appender.is_exhausted() { writer } else { appender };
        Ok(Session::on_connection(pool.acquire().await.map_err(|it| self.failed(it))?, label))
    }

    pub(crate) fn has_one_writer(&self) -> bool {
        self.0.writer.dialect() == sql::Dialect::Sqlite
    }

    /// For reading what is committed.
    pub(crate) fn reader(&self) -> Session<'static> {
        Session::on_pool(&self.0.reader, &self.0.label)
    }

    /// For statements that each commit by themselves.
    pub(crate) fn writer(&self) -> Session<'static> {
        Session::on_pool(&self.0.writer, &self.0.label)
    }

    pub(crate) fn pulse(&self) -> Session<'static> {
        Session::on_pool(&self.0.pulse, &self.0.label)
    }

    /// Works inside a transaction of the app's.
    pub(crate) fn join<'c>(
        &self,
        savepoint: Result<Transaction<'c>, sqlx::Error>,
    ) -> Result<Session<'c>> {
        let savepoint = savepoint.map_err(|error| fault::failed(&self.0.label, error))?;
        let session = Session::in_transaction(savepoint, &self.0.label);
        if session.dialect() != self.reader().dialect() {
            return Err(crate::Error::Invalid(format!(
                "the transaction is on another kind of database than {}",
                self.0.label
            )));
        }
        Ok(session)
    }

    pub(crate) fn pool(&self) -> &Pool {
        &self.0.writer
    }

    pub(crate) fn reading_pool(&self) -> &Pool {
        &self.0.reader
    }

    pub(crate) fn instance(&self) -> &str {
        &self.0.instance
    }

    /// Wraps an error of something else that uses the database.
    pub(crate) fn failed(&self, error: impl Into<crate::BoxError>) -> crate::Error {
        fault::failed(&self.0.label, error)
    }

    pub(crate) async fn close(&self) {
        for pool in [&self.0.reader, &self.0.pulse, &self.0.appender, &self.0.writer] {
            each_driver!(pool, Pool(pool) => pool.close().await);
        }
    }
}
