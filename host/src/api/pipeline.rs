//! A large insert, in which the host works on the records before and after those that the
//! database is writing. It is only for inserts in which nothing could tell the difference.

use std::iter::Enumerate;

use super::chunks::{Inputs, STATEMENT_ROWS, renumber};
use super::{Saved, WriteOptions};
use crate::jobs::Commit;
use crate::plan::{Object, Plan};
use crate::quota::Budget;
use crate::store::Session;
use crate::trigger::{Chunk, Item, Journal, Path, Run, Scope, Tables, rejected, validate};
use crate::{Event, Operation, RecordError, Result};

/// Whether no process can see the table, or affect anything but its own records.
pub(super) fn suits(object: &Object, options: &WriteOptions) -> bool {
    let mut before = object.chain(Event::BeforeInsert).inline.iter();
    let are_apart = before.all(|process| !process.touches_more() && !process.settings.may_bypass)
        && object.chain(Event::AfterInsert).inline.is_empty();
    are_apart
        && object.schema.managed
        && !object.schema.captured
        && !options.partial
        && !options.dry_run
}

/// The records of one statement, which have been through their before-processes.
#[derive(Default)]
pub(super) struct Load {
    /// The caller's index of the first.
    first: usize,
    pub(super) items: Vec<Item>,
    /// The chunks that they were taken from, and how many came from each.
    pub(super) chunks: Vec<(Chunk, usize)>,
}

impl Load {
    /// How many records it was made with.
    pub(super) fn len(&self) -> usize {
        self.chunks.iter().map(|(_, count)| count).sum()
    }

    pub(super) fn has_steps(&self) -> bool {
        self.chunks.iter().any(|(chunk, _)| !chunk.steps.is_empty())
    }
}

pub(super) struct Pipeline<'a, 'c> {
    pub(super) plan: &'a Plan,
    pub(super) session: &'a Session<'c>,
    pub(super) options: &'a WriteOptions,
    pub(super) object: &'a Object,
}

pub(super) async fn insert(
    commit: &mut Commit<'_, '_>,
    options: &WriteOptions,
    object: &Object,
    inputs: Inputs<'_>,
) -> Result<Saved> {
    let pipeline = Pipeline { plan: commit.plan, session: commit.session, options, object };
    let mut results = Vec::with_capacity(inputs.len());
    let mut inputs = inputs.enumerate();
    let (mut prepared, mut written) = (pipeline.prepare(&mut inputs).await?, Load::default());
    while !(prepared.items.is_empty() && written.items.is_empty()) {
        let meanwhile = async {
            let mut journal = pipeline.finish(written, &mut results);
            commit.note(None, &journal);
            if journal.queued.is_empty() {
                take_records(&mut journal, &mut results);
            }
            (journal, pipeline.prepare(&mut inputs).await)
        };
        let (outcome, (mut journal, next)) =
            futures_util::future::join(pipeline.write(&mut prepared), meanwhile).await;
        (written, prepared) = (outcome.map(|()| prepared)?, next?);
        commit.store_tasks(&journal, &options.actor).await?;
        take_records(&mut journal, &mut results);
    }
    Ok(Saved { results, previews: Vec::new() })
}

type Results = Vec<Result<crate::Record, RecordError>>;

pub(super) fn take_records(journal: &mut Journal, results: &mut Results) {
    let items = journal.chunks.drain(..).flat_map(|chunk| chunk.items);
    results.extend(items.map(|item| Ok(item.record)));
}

impl Pipeline<'_, '_> {
    fn run<'r>(&'r self, budget: &'r Budget) -> Run<'r> {
        let Self { plan, session, options, .. } = *self;
        let scope = Scope { plan, budget, actor: &options.actor, reader: session, job: None };
        let run = Run::new(scope, Some(session), options.bypass.clone());
        Run { is_polled: self.options.is_polled, ..run }
    }

    pub(super) async fn prepare(&self, inputs: &mut Enumerate<Inputs<'_>>) -> Result<Load> {
        let mut inputs = inputs.map(|(index, input)| {
            let record = input.and_then(|record| record.under(&self.object.schema));
            (index, record.map_err(|error| RecordError { index, ..error }))
        });
        let (mut load, size) = (Load::default(), self.plan.chunk_size());
        while load.items.len() < STATEMENT_ROWS && inputs.len() > 0 {
            let (mut items, mut errors) = (Vec::with_capacity(size.min(inputs.len())), Vec::new());
            for (index, input) in inputs.by_ref().take(size) {
                load.first = index - load.items.len() - items.len() - errors.len();
                match input {
                    Ok(record) => items.push(Item::new(record, Path::default())),
                    Err(error) => errors.push(error),
                }
            }
            if !errors.is_empty() {
                errors.extend(inputs.by_ref().filter_map(|(_, input)| input.err()));
            }
            rejected(errors)?;
            let (budget, first) =
                (Budget::new(self.plan.sync_limits), load.first + load.items.len());
            let chunk = self.run(&budget).prepare(Operation::Insert, self.object, items).await;
            let chunk = chunk.and_then(|mut chunk| validate(&mut chunk).map(drop).map(|()| chunk));
            let mut chunk = renumber(chunk, |row| first + row)?;
            let count = chunk.items.len();
            load.items.append(&mut chunk.items);
            load.chunks.push((chunk, count));
        }
        Ok(load)
    }

    async fn write(&self, load: &mut Load) -> Result<()> {
        if load.items.is_empty() {
            return Ok(());
        }
        let inserted = self.session.insert(&self.object.schema, &mut load.items).await;
        renumber(inserted, |row| load.first + row)
    }

    /// Returns the records in a journal or, if no process is interested in them, in `results`.
    pub(super) fn finish(
        &self,
        Load { items, chunks, .. }: Load,
        results: &mut Results,
    ) -> Journal {
        let budget = Budget::new(self.plan.sync_limits);
        let (mut run, mut items) = (self.run(&budget), items.into_iter());
        if !self.object.watches(Operation::Insert) {
            results.extend(items.map(|item| Ok(item.record)));
            return run.journal;
        }
        for (mut chunk, count) in chunks {
            chunk.items.extend(items.by_ref().take(count));
            chunk.event = Event::AfterInsert;
            run.queue(self.object, chunk);
        }
        run.journal
    }
}
