//! Runs processes over records: order, dependencies, recursion, grants and effects.
//!
//! A write ([`write`]) takes a [`Chunk`] through its chain. Each process runs as a [`Step`]
//! ([`step`]) of one or more calls ([`call`]), whose effects are checked ([`check`]) and then
//! applied ([`apply`]) as further writes. Jobs, flows and batches use the same steps. This module
//! knows no SQL: it reaches records through [`Reader`] and [`Tables`].

mod apply;
mod bypass;
mod call;
mod changes;
mod check;
mod chunk;
mod due;
mod effect;
mod event;
mod groups;
mod inline;
mod journal;
mod launch;
mod pace;
mod path;
mod queue;
mod salvage;
mod send;
mod stale;
mod step;
mod write;

use std::sync::Arc;

use async_trait::async_trait;

pub use self::bypass::Bypass;
pub(crate) use self::chunk::{Call, Carried, Chunk, Earlier, Ending, Item, Status, Step};
pub use self::effect::{BatchStart, Effect, Email, FlowAction, Link};
pub use self::event::{Event, Operation};
pub(crate) use self::journal::{Journal, Launch, Queued};
pub(crate) use self::path::Path;
pub use self::send::Callout;
pub(crate) use self::write::{Written, rejected, validate};
use crate::callout::Callouts;
use crate::plan::{Plan, Process};
use crate::quota::Budget;
use crate::record::{Query, Record, Schema, Value};
use crate::sandbox::wit;
use crate::{Actor, Result};

/// Answers handlers' queries.
#[async_trait]
pub(crate) trait Reader: Sync {
    /// `query` has been resolved against `schema`.
    async fn query(&self, schema: &Arc<Schema>, query: &Query) -> Result<Vec<Record>>;

    /// Also holds the records against other writers, where there is a transaction to hold them in.
    async fn query_and_lock(&self, schema: &Arc<Schema>, query: &Query) -> Result<Vec<Record>> {
        self.query(schema, query).await
    }
}

/// The records of a write transaction. A record that the database refuses gives
/// [`Error::Rejected`](crate::Error::Rejected), after which the transaction must be rolled back.
#[async_trait]
pub(crate) trait Tables: Reader {
    /// The record of each key, held against other writers: whole, or its fields at `positions`.
    async fn lock(
        &self,
        schema: &Arc<Schema>,
        positions: Option<&[usize]>,
        keys: &[&Value],
    ) -> Result<Vec<Option<Record>>>;
    /// Whether the records' fields at `positions` are sure to be stored as they are here, and to
    /// stay so. It is a short cut to [`Tables::lock`], and may always say no.
    async fn holds_unchanged(&self, positions: &[usize], records: &[Record]) -> Result<bool>;
    /// Also completes the records with their keys and whatever else the database fills in.
    async fn insert(&self, schema: &Arc<Schema>, items: &mut [Item]) -> Result<()>;
    /// Writes the fields in which each record differs from its old version.
    async fn update(&self, schema: &Arc<Schema>, items: &mut [Item]) -> Result<()>;
    /// Moves the records to the recycle bin.
    async fn delete(&self, schema: &Arc<Schema>, items: &[Item]) -> Result<()>;
    /// Moves the records of these items' keys back from the recycle bin.
    async fn undelete(&self, schema: &Arc<Schema>, items: &[Item]) -> Result<()>;
    /// How many batch jobs are active or holding. No other starts until this transaction ends.
    async fn count_open_batches(&self) -> Result<usize>;
    async fn batch_name(&self, id: i64) -> Result<String>;
    async fn savepoint(&self) -> Result<()>;
    /// Ends the latest savepoint, keeping or undoing what was written since.
    async fn end_savepoint(&self, keep: bool) -> Result<()>;
}

/// Sends records' changes to the Salesforce org that they mirror.
#[async_trait]
pub(crate) trait WriteBack: Sync {
    /// Returns how it ended for the record of each key.
    async fn send(&self, plan: &Plan, process: &Process, keys: &[&Value]) -> Result<Vec<Ending>>;
}

/// What all calls of one transaction share.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) budget: &'a Budget,
    pub(crate) actor: &'a Actor,
    pub(crate) reader: &'a dyn Reader,
    /// Set while a job runs its steps, before it opens its database transaction.
    pub(crate) job: Option<&'a JobScope<'a>>,
}

/// What only the steps of a job have.
pub(crate) struct JobScope<'a> {
    pub(crate) callouts: &'a dyn Callouts,
    pub(crate) write_back: Option<&'a dyn WriteBack>,
    pub(crate) batch: Option<wit::BatchJob>,
    /// Once cancelled, no further record is started.
    pub(crate) stopping: &'a tokio_util::sync::CancellationToken,
}

/// One transaction's progress through its processes.
pub(crate) struct Run<'a> {
    pub(crate) scope: Scope<'a>,
    /// Without tables, effects stay in their steps for the caller to take.
    pub(crate) tables: Option<&'a dyn Tables>,
    pub(crate) bypasses: Vec<Bypass>,
    /// Whether the caller's own values come from Salesforce.
    pub(crate) is_polled: bool,
    /// Whether anything will ask what the steps changed and used.
    pub(crate) keeps_history: bool,
    pub(crate) journal: Journal,
}

impl<'a> Run<'a> {
    pub(crate) fn new(
        scope: Scope<'a>,
        tables: Option<&'a dyn Tables>,
        bypasses: Vec<Bypass>,
    ) -> Self {
        Self {
            scope,
            tables,
            bypasses,
            is_polled: false,
            keeps_history: true,
            journal: Journal::default(),
        }
    }

    fn tables(&self) -> Result<&'a dyn Tables> {
        self.tables
            .ok_or_else(|| crate::Error::Invalid("there is no database to write to".to_owned()))
    }

    /// Notes where the transaction stands, so that [`Run::end`] can return there.
    pub(crate) async fn mark(&self) -> Result<Mark> {
        self.tables()?.savepoint().await?;
        Ok(Mark { has_savepoint: true, ..self.light_mark() })
    }

    /// Like [`Run::mark`], before work that is refused, if at all, before it writes.
    fn light_mark(&self) -> Mark {
        Mark {
            has_savepoint: false,
            budget: self.scope.budget.snapshot(),
            bypasses: self.bypasses.clone(),
            journal: self.journal.lengths(),
        }
    }

    /// Keeps what was done since `mark` if `outcome` is a success, and undoes it if a process or
    /// a constraint refused it. Any other error spoils the whole transaction.
    pub(crate) async fn end<T: Send + Sync>(
        &mut self,
        mark: Mark,
        outcome: Result<T>,
    ) -> Result<Result<T, Refusal>> {
        let outcome = match outcome {
            Ok(kept) => Ok(kept),
            Err(crate::Error::Rejected(errors)) => Err(Refusal::Records(errors)),
            Err(crate::Error::Step(error)) => Err(Refusal::Step(error)),
            Err(error) => return Err(error),
        };
        if mark.has_savepoint {
            self.tables()?.end_savepoint(outcome.is_ok()).await?;
        }
        if outcome.is_err() {
            self.scope.budget.restore(&mark.budget);
            self.bypasses = mark.bypasses;
            self.journal.truncate(mark.journal);
        }
        Ok(outcome)
    }
}

/// A savepoint, with the state that goes with it.
pub(crate) struct Mark {
    has_savepoint: bool,
    budget: crate::quota::Ledger,
    bypasses: Vec<Bypass>,
    journal: [usize; 3],
}

/// The errors that a transaction can go on after.
pub(crate) enum Refusal {
    Records(Vec<crate::RecordError>),
    Step(Box<crate::StepError>),
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Records(errors) => {
                errors.iter().take(1).try_for_each(|error| error.fmt(formatter))
            }
            Self::Step(error) => error.fmt(formatter),
        }
    }
}
