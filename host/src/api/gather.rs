//! Small inserts that are made at the same time share one statement and one commit.
//!
//! Each runs its own before-processes first, with no lock held. It is only for inserts that suit
//! a [`pipeline`](super::pipeline), where no process could tell the difference.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::{Mutex, mpsc, oneshot};

use super::chunks::{Inputs, STATEMENT_ROWS};
use super::pipeline::{self, Load, Pipeline, take_records};
use super::{Saved, Tripline, WriteOptions};
use crate::jobs::{Aftermath, Backend, Commit};
use crate::plan::{Object, Plan, Process};
use crate::store::{Append, Session, Unkeyed};
use crate::text::Name;
use crate::trigger::{Item, Tables};
use crate::{Error, Event, Record, RecordError, Result};

/// The inserts that wait, by object.
#[derive(Default)]
pub(super) struct Lanes(parking_lot::Mutex<HashMap<Name, Lane>>);

/// Whoever holds the receiver writes for all.
type Lane = (mpsc::UnboundedSender<Waiting>, Arc<Mutex<mpsc::UnboundedReceiver<Waiting>>>);

struct Waiting {
    plan: Arc<Plan>,
    options: WriteOptions,
    load: Load,
    reply: oneshot::Sender<Result<Option<Saved>>>,
}

impl Lanes {
    fn of(&self, object: &Name) -> Lane {
        let open = || {
            let (sender, receiver) = mpsc::unbounded_channel();
            (sender, Arc::new(Mutex::new(receiver)))
        };
        self.0.lock().entry(object.clone()).or_insert_with(open).clone()
    }
}

impl Tripline {
    /// Returns `None`, having kept nothing, if the insert needs a transaction of its own.
    pub(super) async fn insert_gathered(
        &self,
        options: &WriteOptions,
        object: &str,
        inputs: &(impl ExactSizeIterator<Item = Result<Record, RecordError>> + Clone + Sync),
    ) -> Result<Option<Saved>> {
        let (backend, plan) = (self.backend()?, self.plan_for(options)?);
        let object = plan.object(object)?;
        let before = || object.chain(Event::BeforeInsert).inline.iter();
        // The app's own functions would notice if their process ran again.
        if !(1..=plan.chunk_size()).contains(&inputs.len())
            || !pipeline::suits(object, options)
            || before().any(|process| !process.settings.imports.is_empty())
        {
            return Ok(None);
        }
        // One insert that waited for another transaction's record would hold up all the others.
        let may_wait = |is_bound: bool| is_bound && !backend.store.has_one_writer();
        if may_wait(object.schema.binds_records_together() || before().any(|it| writes_key(it))) {
            return Ok(None);
        }
        let inputs: Vec<_> = inputs.clone().collect();
        if may_wait(inputs.iter().flatten().any(|record| !record.key().is_null())) {
            return Ok(None);
        }
        let reader = backend.store.reader();
        let pipeline = Pipeline { plan: &plan, session: &reader, options, object };
        let inputs: Inputs<'_> = &mut inputs.into_iter();
        let load = pipeline.prepare(&mut inputs.enumerate()).await?;
        let (name, (reply, outcome)) = (object.schema.object.clone(), oneshot::channel());
        let ((lane, waiting), backend) = (self.0.lanes.of(&name), backend.clone());
        _ = lane.send(Waiting { plan: plan.clone(), options: options.clone(), load, reply });
        let mut writing = Box::pin(async move {
            let mut waiting = waiting.lock().await;
            if !waiting.is_empty() {
                write(&backend, &plan, &name, &mut waiting).await;
            }
        });
        // It starts here, so that the database need not wait for another thread to wake. It goes on
        // in a task, so that a caller who pauses or gives up holds no other up.
        if (&mut writing).now_or_never().is_none() {
            tokio::spawn(writing);
        }
        outcome.await.map_err(Error::host("a write ended abruptly"))?
    }
}

fn writes_key(Process { needs, schema, .. }: &Process) -> bool {
    needs.fields.iter().zip(&needs.written).any(|(field, written)| *written && *field == schema.key)
}

/// Writes the inserts that have gathered by the time that there is a connection, and replies.
async fn write(
    backend: &Backend,
    plan: &Arc<Plan>,
    object: &str,
    waiting: &mut mpsc::UnboundedReceiver<Waiting>,
) {
    let session = backend.store.appender().await;
    let (mut members, mut items) = (Vec::new(), Vec::new());
    while items.len() < STATEMENT_ROWS
        && let Ok(mut next) = waiting.try_recv()
    {
        if !Arc::ptr_eq(&next.plan, plan) {
            _ = next.reply.send(Ok(None));
        } else if !next.reply.is_closed() {
            items.append(&mut next.load.items);
            members.push(next);
        }
    }
    let outcome = async {
        let object = plan.object(object)?;
        Group { backend, plan, object, members: &mut members }.store(session?, items).await
    };
    let mut outcome = match outcome.await {
        Ok(saved) => Ok(saved.into_iter()),
        // After an outage the commit may have happened, so it is not to be repeated.
        Err(error) if error.is_transient() => Err(Arc::new(error)),
        // Alone, each learns whether the failure was its own.
        Err(_) => Ok(Vec::new().into_iter()),
    };
    for Waiting { reply, .. } in members {
        _ = reply.send(outcome.as_mut().map(Iterator::next).map_err(|error| shared(error)));
    }
}

/// Inserts that share a commit. Their records have been taken out, to make one list.
struct Group<'a> {
    backend: &'a Backend,
    plan: &'a Plan,
    object: &'a Object,
    members: &'a mut [Waiting],
}

impl Group<'_> {
    /// Returns each member's outcome, or none if they are to try alone.
    async fn store(self, mut session: Session<'_>, items: Vec<Item>) -> Result<Vec<Saved>> {
        // Jobs need the keys first, and so does the history of several records, to find its buckets.
        let needs_keys = !self.object.chain(Event::AfterInsert).segments.is_empty()
            || self.members.iter().any(|member| member.load.len() > 1 && member.load.has_steps());
        match Append::of(&self.object.schema, &items) {
            _ if items.is_empty() => Ok(Vec::new()),
            Some(append) if !needs_keys => self.append(&session, append, items).await,
            _ => self.transact(session.begin().await?, items).await,
        }
    }

    async fn append(
        self,
        session: &Session<'_>,
        append: Append<'_>,
        mut items: Vec<Item>,
    ) -> Result<Vec<Saved>> {
        let (mut history, mut aftermath, mut first) = (Unkeyed::default(), Aftermath::default(), 0);
        for Waiting { load, .. } in &mut *self.members {
            for (chunk, _) in load.chunks.iter_mut().filter(|(chunk, _)| !chunk.steps.is_empty()) {
                chunk.event = Event::AfterInsert;
                history.add(first, chunk);
                aftermath.count(chunk);
            }
            first += load.len();
        }
        session.append_and_commit(append, &mut items, &history).await?;
        self.backend.committed(aftermath);
        let mut results = items.into_iter().map(|item| Ok(item.record));
        let saved = |member: &Waiting| Saved {
            results: results.by_ref().take(member.load.len()).collect(),
            previews: Vec::new(),
        };
        Ok(self.members.iter().map(saved).collect())
    }

    async fn transact(mut self, session: Session<'_>, items: Vec<Item>) -> Result<Vec<Saved>> {
        let Ok((saved, aftermath)) = self.insert(&session, items).await else {
            return Ok(Vec::new());
        };
        self.backend.commit(session, aftermath).await.map(|()| saved)
    }

    async fn insert(
        &mut self,
        session: &Session<'_>,
        mut items: Vec<Item>,
    ) -> Result<(Vec<Saved>, Aftermath)> {
        let Self { backend, plan, object, .. } = *self;
        session.insert(&object.schema, &mut items).await?;
        let (mut items, mut saved, mut all) = (items.into_iter(), Vec::new(), Aftermath::default());
        for Waiting { options, load, .. } in &mut *self.members {
            load.items = items.by_ref().take(load.len()).collect();
            let (pipeline, mut results) = (Pipeline { plan, session, options, object }, Vec::new());
            let mut journal = pipeline.finish(std::mem::take(load), &mut results);
            // An aftermath of its own keeps its records out of the others' jobs.
            let mut own = Aftermath::default();
            let mut commit = Commit { backend, plan, session, aftermath: &mut own };
            commit.store(&journal, &options.actor, None).await?;
            all.absorb(own);
            take_records(&mut journal, &mut results);
            saved.push(Saved { results, previews: Vec::new() });
        }
        Ok((saved, all))
    }
}

/// One caller's copy of an error that several get.
fn shared(error: &Arc<Error>) -> Error {
    Error::Database { context: "the insert failed".to_owned(), source: Box::new(error.clone()) }
}
