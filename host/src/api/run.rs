//! Runs the synchronous processes over records that the app holds, and stores nothing.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use serde::Serialize;

use super::Tripline;
use crate::plan::Object;
use crate::quota::Budget;
use crate::trigger::{Chunk, Ending, Item, Path, Reader, Run, Scope, validate};
use crate::{
    Actor, BoxError, Bypass, Effect, Error, Event, LogLine, Query, Record, RecordError, Result,
    Schema,
};

type Answer<'a> =
    Box<dyn Fn(Query) -> BoxFuture<'a, Result<Vec<Record>, BoxError>> + Send + Sync + 'a>;

/// A run of one event's synchronous processes. Await it, or call [`blocking`](Self::blocking).
///
/// # Errors
///
/// [`Error::Step`] if a process fails for more than single records, and [`Error::Invalid`] if the
/// records do not suit the event. Rejected records are no error; they are in [`Ran::errors`].
#[must_use = "a run does nothing until it is awaited"]
pub struct RunRequest<'a> {
    host: &'a Tripline,
    event: Event,
    records: Vec<Record>,
    old: Vec<Record>,
    actor: Actor,
    bypass: Vec<Bypass>,
    answer: Option<Answer<'a>>,
}

/// What the synchronous processes made of some records.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Ran {
    /// The records in input order, with the processes' changes. A rejected one has none.
    pub records: Vec<Record>,
    /// The records that were rejected, in input order.
    pub errors: Vec<RecordError>,
    /// Failures of processes with `break_on_error = false`, which rejected nothing.
    pub tolerated: Vec<RecordError>,
    /// What the handlers asked for, in order, for the app to carry out.
    pub effects: Vec<Effect>,
    /// What they logged.
    pub log: Vec<LogLine>,
}

impl Tripline {
    /// Runs the synchronous processes of `event` over records of one object, and stores nothing.
    /// Make the records with [`Schema::record`].
    pub fn run(&self, event: Event, records: Vec<Record>) -> RunRequest<'_> {
        RunRequest {
            host: self,
            event,
            records,
            old: Vec::new(),
            actor: Actor::new(),
            bypass: Vec::new(),
            answer: None,
        }
    }
}

impl<'a> RunRequest<'a> {
    /// Gives the records as they were, which an update needs, in the same order.
    pub fn old(self, old: Vec<Record>) -> Self {
        Self { old, ..self }
    }

    /// Says whose write it is.
    pub fn actor(self, actor: Actor) -> Self {
        Self { actor, ..self }
    }

    /// Leaves processes out of this run.
    pub fn bypass(mut self, bypass: Bypass) -> Self {
        self.bypass.push(bypass);
        self
    }

    /// Answers handlers' queries, which have been checked against their grants. Without this the
    /// host's database answers them. [`Query::evaluate`] can do the filtering.
    pub fn queries<F>(self, answer: impl Fn(Query) -> F + Send + Sync + 'a) -> Self
    where
        F: Future<Output = Result<Vec<Record>, BoxError>> + Send + 'a,
    {
        Self { answer: Some(Box::new(move |query| Box::pin(answer(query)))), ..self }
    }

    /// Runs on this thread, which needs no async runtime.
    ///
    /// # Errors
    ///
    /// As for [`RunRequest`].
    pub fn blocking(self) -> Result<Ran> {
        self.host.engine()?.block_on(std::pin::pin!(self.execute()))
    }

    async fn execute(self) -> Result<Ran> {
        let Self { host, event, mut records, mut old, actor, bypass, answer } = self;
        // Borrowed rather than counted, so that threads do not fight over the count.
        let plan = host.engine().map(|_| host.0.plan.load())?;
        let expected_old = if matches!(event, Event::BeforeUpdate | Event::AfterUpdate) {
            records.len()
        } else {
            0
        };
        if !event.is_trigger() {
            return Err(Error::Invalid(format!("`{event}` is no event of a record")));
        } else if old.len() != expected_old {
            return Err(Error::Invalid(format!(
                "expected {expected_old} old records for `{event}`, got {}",
                old.len()
            )));
        }
        bypass.iter().try_for_each(|bypass| bypass.check(&plan))?;
        let Some(first) = records.first() else { return Ok(Ran::default()) };
        let object = plan.object(first.schema().object())?;
        for record in records
            .iter_mut()
            .chain(&mut old)
            .filter(|record| !Arc::ptr_eq(record.schema(), &object.schema))
        {
            if record.schema().object != object.schema.object {
                return Err(Error::Invalid(
                    "the records of one run must be of one object".to_owned(),
                ));
            }
            *record =
                object.schema.record(record).map_err(|error| Error::Invalid(error.to_string()))?;
        }
        records.iter_mut().zip(&old).for_each(|(record, old)| record.fill_from(old));
        if event == Event::BeforeInsert {
            records.iter_mut().for_each(|record| object.schema.apply_defaults(record));
        }

        let (reader, mut bypasses) = (AppReader { host, answer }, bypass);
        let mut items: Vec<_> =
            records.into_iter().map(|record| Item::new(record, Path::default())).collect();
        items.iter_mut().zip(old).for_each(|(item, old)| item.old = Some(old));
        let (mut ran, mut rest) = (Ran::default(), items.into_iter());
        while rest.len() > 0 {
            // Collecting all that is left reuses its allocation.
            let items = match rest.len() > plan.chunk_size() {
                true => rest.by_ref().take(plan.chunk_size()).collect(),
                false => std::mem::take(&mut rest).collect(),
            };
            let budget = Budget::new(plan.sync_limits);
            let mut run = Run::new(
                Scope { plan: &plan, budget: &budget, actor: &actor, reader: &reader, job: None },
                None,
                bypasses,
            );
            run.keeps_history = false;
            run_chunk(&mut run, object, Chunk::new(&object.schema, event, items), &mut ran).await?;
            bypasses = run.bypasses;
        }
        Ok(ran)
    }
}

/// Runs the processes, again without any records that they reject, as a partial write does.
async fn run_chunk(
    run: &mut Run<'_>,
    object: &Object,
    mut chunk: Chunk,
    ran: &mut Ran,
) -> Result<()> {
    let (event, first, bypasses) = (chunk.event, ran.records.len(), run.bypasses.clone());
    // With their indexes, ascending.
    let mut set_aside: Vec<(usize, Record)> = Vec::new();
    let index_of = |row: usize, set_aside: &[(usize, Record)]| {
        set_aside.iter().fold(first + row, |index, (aside, _)| index + usize::from(*aside <= index))
    };
    loop {
        let changes_in_place = matches!(event, Event::BeforeInsert | Event::BeforeUpdate);
        let outcome = run.run_inline(object, event, &mut chunk).await;
        let errors = match outcome
            .and_then(|()| if changes_in_place { validate(&mut chunk).map(drop) } else { Ok(()) })
        {
            Ok(()) => break,
            Err(Error::Rejected(errors)) => errors,
            Err(error) => return Err(error),
        };
        chunk.rewind();
        run.scope.budget.restore(&Default::default());
        run.bypasses.clone_from(&bypasses);
        let indexes: Vec<_> =
            errors.iter().map(|error| index_of(error.index, &set_aside)).collect();
        for (error, index) in errors.into_iter().zip(indexes).rev() {
            set_aside.push((index, chunk.items.remove(error.index).record));
            ran.errors.push(RecordError { index, ..error });
        }
        set_aside.sort_by_key(|(index, _)| *index);
        ran.errors.sort_by_key(|error| error.index);
    }
    for step in &mut chunk.steps {
        let mut positions = HashMap::new();
        for (id, _, effect) in step.standing_effects() {
            let mut effect = effect.clone();
            if let Effect::Write { links, .. } = &mut effect {
                for link in links {
                    let dropped = || {
                        Error::Invalid(format!(
                            "process `{}` refers to an insert that was dropped",
                            step.process.name
                        ))
                    };
                    link.effect = *positions.get(&(id.0, link.effect)).ok_or_else(dropped)?;
                }
            }
            positions.insert(id, ran.effects.len());
            ran.effects.push(effect);
        }
        for (row, ending) in step.endings.iter().enumerate() {
            if let Some(Ending::Failed(failure)) = ending {
                let (index, process) =
                    (index_of(row, &set_aside), Some(step.process.name.to_string()));
                ran.tolerated.push(RecordError {
                    index,
                    process,
                    ..RecordError::new(failure.to_string())
                });
            }
        }
        ran.log.extend(
            step.calls.iter_mut().flat_map(|call| call.log.drain(..)).map(|(_, line)| line),
        );
    }
    ran.records.extend(chunk.items.into_iter().map(|item| item.record));
    set_aside.into_iter().for_each(|(index, record)| ran.records.insert(index, record));
    Ok(())
}

struct AppReader<'a> {
    #[cfg_attr(
        not(feature = "store"),
        expect(dead_code, reason = "it is needed only for its database")
    )]
    host: &'a Tripline,
    answer: Option<Answer<'a>>,
}

#[async_trait]
impl Reader for AppReader<'_> {
    async fn query(&self, schema: &Arc<Schema>, query: &Query) -> Result<Vec<Record>> {
        let Some(answer) = &self.answer else {
            #[cfg(feature = "store")]
            if let Ok(backend) = self.host.backend() {
                return backend.store.reader().query(schema, query).await;
            }
            return Err(Error::Invalid(format!(
                "a handler queries `{}`, but there is no database; answer it with `queries`",
                query.object
            )));
        };
        let records = answer(query.clone())
            .await
            .map_err(Error::host("the app could not answer a handler's query"))?;
        let own = |record: Record| {
            record
                .under(schema)
                .map_err(Error::host("the app answered a query with a record that does not fit"))
        };
        records
            .into_iter()
            .take(query.limit.map_or(usize::MAX, |limit| limit as usize))
            .map(own)
            .collect()
    }
}

impl<'a> IntoFuture for RunRequest<'a> {
    type Output = Result<Ran>;
    type IntoFuture = BoxFuture<'a, Result<Ran>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.execute())
    }
}

impl std::fmt::Debug for RunRequest<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("RunRequest").field("event", &self.event).finish_non_exhaustive()
    }
}
