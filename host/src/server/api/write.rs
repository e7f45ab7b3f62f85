//! Writing records, and running processes over them without storing anything.

use std::sync::Arc;

use axum::extract::State;
use http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::objects::{ObjectPath, Posted, Record};
use crate::server::Shared;
use crate::server::body::Body;
use crate::server::extract::Path;
use crate::server::problem::{Problem, Result};
use crate::server::receipt::Repeatable;
use crate::server::reply::Reply;
use crate::{
    Actor, Bypass, Effect, Error, Event, LogLine, Operation, Preview, RecordError, RunRequest,
    Saved, Schema, WriteOptions,
};

const MOST_RECORDS: usize = 10_000;

/// Records to write in one transaction.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Write {
    /// The records. To update, delete or undelete one, give its key.
    #[schemars(length(max = MOST_RECORDS))]
    records: Vec<Posted>,
    /// Whose write it is, for availability rules and handlers to read.
    #[serde(default)]
    actor: Actor,
    /// Processes to leave out.
    #[serde(default)]
    bypass: Vec<Bypass>,
    /// Whether to keep the records that are accepted when others are rejected.
    #[serde(default)]
    partial: bool,
    /// Whether to keep nothing, and tell in `previews` what would have happened.
    #[serde(default)]
    dry_run: bool,
    /// The unique field by which an upsert finds records, if not the key.
    upsert_key: Option<String>,
}

/// The outcome of a write.
#[derive(Serialize, JsonSchema)]
pub(super) struct Written {
    /// In input order, each record as it was stored; null if a partial write rejected it.
    records: Vec<Option<Record>>,
    /// Why those were rejected.
    errors: Vec<RecordError>,
    /// In a dry run, what the processes did for each record that they saw.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    previews: Vec<Preview>,
}

/// Records to run an event's synchronous processes over.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Run {
    /// The event.
    event: Event,
    /// The records.
    #[schemars(length(max = MOST_RECORDS))]
    records: Vec<Posted>,
    /// For an update, the records as they were, in the same order.
    #[serde(default)]
    old: Vec<Posted>,
    /// Whose write it would be.
    #[serde(default)]
    actor: Actor,
    /// Processes to leave out.
    #[serde(default)]
    bypass: Vec<Bypass>,
}

/// What the synchronous processes made of some records.
#[derive(Serialize, JsonSchema)]
pub(super) struct Ran {
    /// The records in input order, with the processes' changes. A rejected one has none.
    records: Vec<Record>,
    /// The records that were rejected.
    errors: Vec<RecordError>,
    /// Failures of processes with `break_on_error = false`, which rejected nothing.
    tolerated: Vec<RecordError>,
    /// What the handlers asked for, in order, for the caller to carry out.
    #[schemars(with = "Vec<serde_json::Map<String, serde_json::Value>>")]
    effects: Vec<Effect>,
    /// What they logged.
    log: Vec<LogLine>,
}

macro_rules! operations {
    ($($handler:ident: $operation:ident),+) => {
        $(pub(super) async fn $handler(
            server: Shared,
            path: Path<ObjectPath>,
            request: Repeatable<Write>,
        ) -> Result<Reply<Written>> {
            write(Operation::$operation, server, path, request).await
        })+
    };
}

operations!(insert: Insert, update: Update, upsert: Upsert, delete: Delete, undelete: Undelete);

async fn write(
    operation: Operation,
    State(server): Shared,
    Path(ObjectPath { object }): Path<ObjectPath>,
    Repeatable(write, once): Repeatable<Write>,
) -> Result<Reply<Written>> {
    let Write { records, actor, bypass, partial, dry_run, upsert_key } = write;
    let records = read(&server.host.schema(&object.0)?, &records)?;
    let options =
        WriteOptions { actor, bypass, partial, dry_run, upsert_key, ..WriteOptions::default() };
    if !once.has_key() {
        let saved =
            server.host.write_and_commit(options, operation, &object.0, records.into_iter());
        return Reply::new(Written::from(saved.await?));
    }
    let mut transaction = server.host.begin(options).await?;
    if let Some(reply) = once.recall(&mut transaction).await? {
        return Ok(reply);
    }
    let saved = transaction.write_all(operation, &object.0, records.into_iter()).await?;
    once.commit(transaction, Written::from(saved)).await
}

pub(super) async fn run(
    State(server): Shared,
    Path(ObjectPath { object }): Path<ObjectPath>,
    Body(Run { event, records, old, actor, bypass }): Body<Run>,
) -> Result<Reply<Ran>> {
    let schema = server.host.schema(&object.0)?;
    let read_all = |posted| -> Result<Vec<_>> {
        Ok(read(&schema, posted)?.into_iter().collect::<Result<_, _>>().map_err(Error::from)?)
    };
    let request = server.host.run(event, read_all(&records)?).old(read_all(&old)?).actor(actor);
    let crate::Ran { records, errors, tolerated, effects, log } =
        bypass.into_iter().fold(request, RunRequest::bypass).await?;
    let records = records.into_iter().map(Record).collect();
    Reply::new(Ran { records, errors, tolerated, effects, log })
}

fn read(
    schema: &Arc<Schema>,
    posted: &[Posted],
) -> Result<Vec<Result<crate::Record, RecordError>>> {
    if posted.len() > MOST_RECORDS {
        let detail = format!("expected at most {MOST_RECORDS} records, got {}", posted.len());
        return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
    }
    let read = |(index, posted): (_, &Posted)| {
        posted.under(schema).map_err(|error| RecordError { index, ..error })
    };
    Ok(posted.iter().enumerate().map(read).collect())
}

impl From<Saved> for Written {
    fn from(saved: Saved) -> Self {
        Self {
            errors: saved.errors().cloned().collect(),
            records: saved.results.into_iter().map(|result| result.ok().map(Record)).collect(),
            previews: saved.previews,
        }
    }
}
