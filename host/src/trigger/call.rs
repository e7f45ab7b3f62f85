//! One call of a handler: what it is given, and the answers to what it asks.

use std::time::Duration;

use super::changes::Proposal;
use super::chunk::Call;
use super::{Chunk, Ending, Event, Scope, Status};
use crate::plan::Process;
use crate::quota::{Amounts, Meter, Quota, Unit, micros};
use crate::record::{Ordering, Query, Schema};
use crate::sandbox::{
    Component, Finished, Host, Identity, Request, Stop, encode_column, encode_table, wit,
};
use crate::text::printable;
use crate::{Failure, LogLevel, Result};

/// A finished call, before it is merged into its step.
#[derive(Default)]
pub(super) struct Called {
    pub(super) call: Call,
    /// For the rows that did not simply succeed.
    pub(super) endings: Vec<(usize, Ending)>,
    pub(super) proposals: Vec<Proposal>,
    /// What this call alone used.
    pub(super) used: Amounts,
}

pub(super) struct Caller<'a> {
    pub(super) scope: Scope<'a>,
    pub(super) process: &'a Process,
    pub(super) chunk: &'a Chunk,
    pub(super) called: Called,
}

impl Called {
    pub(super) fn end_all(&mut self, ending: &Ending) {
        self.proposals.clear();
        self.call.effects.clear();
        self.endings = self.call.rows.iter().map(|row| (*row, ending.clone())).collect();
        self.call.failure = match ending {
            Ending::Failed(failure) => Some(failure.clone()),
            _ => None,
        };
    }
}

impl<'a> Scope<'a> {
    pub(crate) fn meter(&self, process: &'a Process) -> Meter<'a> {
        self.budget.meter(&process.name, &process.settings.limits.0)
    }

    /// Calls a handler with some of a chunk's rows. Only the host's own failure is an error.
    pub(super) async fn call(
        self,
        process: &'a Process,
        component: &Component,
        chunk: &'a Chunk,
        rows: Vec<usize>,
    ) -> Result<Called> {
        let called = Called { call: Call { rows, ..Call::default() }, ..Called::default() };
        let mut caller = Caller { scope: self, process, chunk, called };
        match caller.run(component).await {
            Ok(()) => {}
            Err(Stop::Failed(failure)) => {
                // A handler that gave up because a request had to wait uses no attempt.
                let wait = caller.called.endings.first().filter(|_| failure.retryable);
                let ending = wait.map_or_else(|| Ending::failed(failure), |(_, wait)| wait.clone());
                caller.called.end_all(&ending);
            }
            Err(Stop::Wait(until)) => caller.called.end_all(&Ending::Deferred(Some(until.into()))),
            Err(Stop::Error(error)) => return Err(error),
        }
        Ok(caller.called)
    }
}

impl Caller<'_> {
    async fn run(&mut self, component: &Component) -> Result<(), Stop> {
        let (process, chunk) = (self.process, self.chunk);
        let records = self.rows().iter().map(|row| &chunk.items[*row].record);
        let table = encode_table(&chunk.schema, &process.needs.fields, records)?;
        let Finished { result, log, cpu_time, wall_time } =
            component.run(&process.config, chunk.event.into(), &table, self).await;
        self.called.call.log = log
            .into_iter()
            .map(|(row, line)| (row.and_then(|row| self.row(row).ok()), line))
            .collect();
        self.called.call.time = wall_time;
        self.called.used[Quota::CpuTime] = micros(cpu_time);
        self.called.used[Quota::WallTime] = micros(wall_time);
        Ok(self.check_output(result?)?)
    }

    /// The rows that the handler sees. A batch's start and finish have one that only the host sees.
    pub(super) fn rows(&self) -> &[usize] {
        if self.chunk.event.is_batch_edge() { &[] } else { &self.called.call.rows }
    }

    /// The chunk's row for one of the handler's.
    pub(super) fn row(&self, row: u32) -> Result<usize, Failure> {
        let rows = self.rows();
        let out_of_range = || {
            Failure::malformed(format!(
                "the handler named row {row} of a call of {} records",
                rows.len()
            ))
        };
        rows.get(row as usize).copied().ok_or_else(out_of_range)
    }

    pub(super) fn charge(&mut self, quota: Quota, amount: usize) -> Result<(), Failure> {
        self.meter().charge(quota, amount as u64)?;
        self.called.used.add(quota, amount as u64);
        Ok(())
    }

    fn context(&self) -> wit::CallContext {
        wit::CallContext {
            process: self.process.name.to_string(),
            object: self.chunk.schema.object.to_string(),
            actor: self.scope.actor.0.clone().into_iter().collect(),
            batch: self.scope.job.and_then(|job| job.batch.clone()),
        }
    }

    fn old_columns(&self) -> Result<Vec<wit::Column>, Failure> {
        if !matches!(self.chunk.event, Event::BeforeUpdate | Event::AfterUpdate) {
            return Ok(Vec::new());
        }
        let items = self.rows().iter().map(|row| &self.chunk.items[*row]);
        let records = items.map(|item| item.old.as_ref().unwrap_or(&item.record));
        self.process
            .needs
            .fields
            .iter()
            .map(|field| encode_column(&self.chunk.schema, *field, records.clone()))
            .collect()
    }

    fn earlier(&self, process: &str, row: u32) -> Result<Option<wit::EarlierStep>, Failure> {
        Ok(self.chunk.earlier(process, self.row(row)?).map(|earlier| wit::EarlierStep {
            status: match earlier.status {
                Status::Succeeded => wit::Status::Succeeded,
                Status::Failed => wit::Status::Failed,
                Status::Skipped => wit::Status::Skipped,
            },
            data: earlier.data,
            reason: earlier.reason,
        }))
    }

    fn quota(&self, name: &str) -> Option<wit::Usage> {
        let usage = self.meter().usage(name.parse().ok()?);
        let divisor = if usage.quota.unit() == Unit::Time { 1_000 } else { 1 };
        Some(wit::Usage { used: usage.used / divisor, limit: usage.limit / divisor })
    }

    /// Checks a query against the schema and the fields that the operator hides.
    pub(super) fn resolve(
        &self,
        mut query: Query,
        conditions: Vec<wit::Condition>,
        schema: &Schema,
    ) -> Result<Query, Failure> {
        for condition in conditions {
            let values: Result<Vec<_>, _> =
                condition.values.into_iter().map(wit::Value::literal).collect();
            let values = values.map_err(|_| {
                Failure::malformed("a query cannot name a record that is yet to be inserted")
            })?;
            query = query.filter(condition.field, condition.comparison.into(), values);
        }
        query.resolve(schema).map_err(|error| {
            Failure::malformed(format!("the query of `{}` is wrong: {error}", schema.object))
        })?;
        let visible = self
            .process
            .settings
            .fields
            .as_ref()
            .filter(|_| schema.object == self.chunk.schema.object);
        let hidden = query.named_fields().find(|field| {
            *field != schema.key().name() && visible.is_some_and(|visible| !visible.contains(field))
        });
        match hidden {
            Some(field) => Err(Failure::denied(
                format_args!("seeing `{field}`"),
                format_args!("fields = [{field:?}, ...]"),
            )),
            None => Ok(query),
        }
    }

    async fn query(&mut self, selection: wit::Selection) -> Result<wit::Table, Stop> {
        let (object, reads) = (printable(&selection.object, 100), &self.process.settings.reads);
        let denied = |name: &str| {
            Failure::denied(format_args!("reading `{name}`"), format_args!("reads = [{name:?}]"))
        };
        if !reads.touches(&object) {
            return Err(denied(&object).into());
        }
        let schema = &self.scope.plan.object(&object)?.schema;
        let mut query = Query::new(&object).select(selection.fields);
        query.order = selection
            .order
            .into_iter()
            .map(|order| Ordering { field: order.field, descending: order.descending })
            .collect();
        let mut query = self.resolve(query, selection.conditions, schema)?;
        if let Some(field) = query
            .named_fields()
            .find(|field| *field != schema.key().name() && !reads.covers(&object, Some(field)))
        {
            return Err(denied(&format!("{object}.{field}")).into());
        }
        let positions: Vec<_> =
            query.fields.iter().flatten().filter_map(|field| schema.position(field)).collect();
        if positions.len() > 2 * schema.fields.len() {
            return Err(
                Failure::malformed("the query selects the same fields over and over").into()
            );
        }
        self.charge(Quota::Queries, 1)?;
        let one_too_many = self.meter().left(Quota::QueryRows).saturating_add(1);
        query.limit =
            Some(selection.limit.map_or(one_too_many, |limit| one_too_many.min(limit.into())));
        // What it may write back must not change meanwhile: a writer locks it, and a job checks.
        let may_write = self.process.settings.writes.touches(&object);
        let records = if may_write && self.scope.job.is_none() {
            self.scope.reader.query_and_lock(schema, &query).await?
        } else {
            self.scope.reader.query(schema, &query).await?
        };
        self.charge(Quota::QueryRows, records.len())?;
        let table = encode_table(schema, &positions, records.iter())?;
        if may_write && self.scope.job.is_some() {
            self.called.call.seen.extend(records);
        }
        Ok(table)
    }
}

impl Host for Caller<'_> {
    fn meter(&self) -> Meter<'_> {
        self.scope.meter(self.process)
    }

    fn identity(&self) -> Identity {
        let supplies = &self.scope.plan.supplies;
        Identity {
            process: self.process.name.clone(),
            state: supplies.state.clone(),
            clock: supplies.clock,
        }
    }

    fn log_level(&self) -> LogLevel {
        self.process.log_level
    }

    fn in_job(&self) -> bool {
        self.scope.job.is_some()
    }

    // An answer that cannot be delivered was for a `fetch` that the guest has abandoned.
    async fn answer(&mut self, request: Request, time_left: Duration) -> Result<Duration, Stop> {
        match request {
            Request::Context(reply) => _ = reply.send(self.context()),
            Request::OldColumns(reply) => _ = reply.send(self.old_columns()?),
            Request::Earlier(process, row, reply) => _ = reply.send(self.earlier(&process, row)?),
            Request::Quota(name, reply) => _ = reply.send(self.quota(&name)),
            Request::Input(row, reply) => {
                let carried = &self.chunk.items[self.row(row)?].carried;
                _ = reply.send(carried.as_ref().and_then(|carried| carried.input.clone()));
            }
            Request::Query(selection, reply) => {
                // Past the deadline the call ends, so the guest needs no answer.
                if let Ok(table) =
                    tokio::time::timeout(time_left, Box::pin(self.query(selection))).await
                {
                    _ = reply.send(table?);
                }
            }
            Request::Send(requests, reply) => {
                let (replies, queued) = Box::pin(self.send(requests, time_left)).await?;
                _ = reply.send(replies);
                return Ok(queued);
            }
        }
        Ok(Duration::ZERO)
    }
}
