//! Stores a journal in the transaction that made it: history, tasks and jobs.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;

use super::Backend;
use super::payload::{Setup, Snapshot, TaskInput, new_event_ids, to_json};
use super::tally::Tally;
use crate::plan::Plan;
use crate::quota::Budget;
use crate::store::{Captured, Dispatch, JobState, NewJob, NewTask, Session};
use crate::text::Name;
use crate::trigger::{Chunk, Item, Journal, Launch, Path, Queued, Run, Scope};
use crate::{Actor, Effect, Result};

/// What one transaction keeps from write to write, and leaves for after its commit.
#[derive(Default)]
pub(crate) struct Aftermath {
    /// The last job of each setup and the room left in it, which later chunks fill.
    unfilled: HashMap<(Option<i64>, Arc<str>), (i64, usize)>,
    pub(super) history: crate::store::History,
    /// Whether a subscriber to failures set this work off, so that it tells them of none in turn.
    pub(super) follows_a_failure: bool,
    pub(super) wake: [bool; 2],
    pub(super) tallies: Tally,
}

impl Aftermath {
    /// Adds a chunk's steps to the metrics.
    pub(crate) fn count(&mut self, chunk: &Chunk) {
        self.tallies.count(chunk);
    }

    /// Takes on what another part of the same transaction has left.
    pub(crate) fn absorb(&mut self, other: Self) {
        self.history.append(other.history);
        self.tallies.add_all(&other.tallies);
        self.wake = [0, 1].map(|queue| self.wake[queue] || other.wake[queue]);
    }
}

/// A write transaction, as far as background work is concerned.
pub(crate) struct Commit<'a, 'c> {
    pub(crate) backend: &'a Backend,
    pub(crate) plan: &'a Plan,
    pub(crate) session: &'a Session<'c>,
    pub(crate) aftermath: &'a mut Aftermath,
}

impl<'a> Commit<'a, '_> {
    /// A run of processes inside this transaction.
    pub(crate) fn run<'r>(&self, budget: &'r Budget, actor: &'r Actor) -> Run<'r>
    where
        'a: 'r,
    {
        Run::new(
            Scope { plan: self.plan, budget, actor, reader: self.session, job: None },
            Some(self.session),
            Vec::new(),
        )
    }

    /// Stores all that a run left in its journal, and the steps of the job that it belongs to.
    pub(crate) async fn store(
        &mut self,
        journal: &Journal,
        actor: &Actor,
        job: Option<(&Chunk, i64)>,
    ) -> Result<()> {
        // Other programs' earlier writes of these records must be queued first, to keep their order.
        for chunk in journal.chunks.iter().filter(|chunk| chunk.schema.captured) {
            let captured =
                self.session.take_captured(self.plan, Some((&chunk.schema, &chunk.items))).await?;
            self.queue_captured(captured).await?;
        }
        self.note(job.map(|(chunk, id)| (chunk, Some(id))), journal);
        self.store_tasks(journal, actor).await?;
        self.launch(&journal.launches, actor).await
    }

    /// Adds steps to the history and the tallies. It runs no statement.
    pub(crate) fn note(&mut self, job: Option<(&Chunk, Option<i64>)>, journal: &Journal) {
        for (chunk, job) in job.into_iter().chain(journal.chunks.iter().map(|it| (it, None))) {
            self.aftermath.count(chunk);
            self.aftermath.history.add(chunk, job);
        }
    }

    /// Stores a noted journal's async work, and the history so far if that has grown large.
    pub(crate) async fn store_tasks(&mut self, journal: &Journal, actor: &Actor) -> Result<()> {
        if self.aftermath.history.is_large() {
            self.session.store_history(std::mem::take(&mut self.aftermath.history)).await?;
        }
        let mut tasks = Vec::new();
        for queued in journal.queued.chunk_by(|a, b| a.chunk == b.chunk) {
            self.tasks_for(&journal.chunks[queued[0].chunk], queued, actor, &mut tasks)?;
        }
        self.create_tasks(tasks).await
    }

    /// Fires the async processes for other programs' writes.
    pub(super) async fn queue_captured(&mut self, captured: Vec<Captured>) -> Result<()> {
        let (budget, actor) = (Budget::new(self.plan.sync_limits), Actor::new());
        let mut run = self.run(&budget, &actor);
        let mut captured = captured.into_iter().peekable();
        while let Some(first) = captured.peek() {
            let (event, object) = (first.event, self.plan.object(first.record.schema().object())?);
            let alike = std::iter::from_fn(|| {
                captured.next_if(|next| {
                    next.event == event && next.record.schema().object == object.schema.object
                })
            });
            let items =
                alike.take(self.plan.chunk_size()).map(|Captured { record, old, .. }| Item {
                    old,
                    ..Item::new(record, Path::default())
                });
            run.queue_unseen(object, Chunk::new(&object.schema, event, items.collect()));
        }
        self.note(None, &run.journal);
        self.store_tasks(&run.journal, &actor).await
    }

    fn tasks_for(
        &self,
        chunk: &Chunk,
        queued: &[Queued],
        actor: &Actor,
        tasks: &mut Vec<(NewTask, bool)>,
    ) -> Result<()> {
        let chain = self.plan.object(&chunk.schema.object)?.chain(chunk.event);
        let setup = |segment: &crate::plan::Segment| {
            Arc::from(to_json(&Setup::new(self.plan, &segment.members, chunk.event, actor)))
        };
        let setups: Vec<Arc<str>> = chain.segments.iter().map(setup).collect();
        for (Queued { row, segments, earlier, .. }, event) in queued.iter().zip(new_event_ids()) {
            let Item { record, old, path, .. } = &chunk.items[*row];
            let mut input = TaskInput {
                new: Snapshot::of(record, &chain.snapshot),
                old: old.as_ref().map(|old| Snapshot::of(old, &chain.snapshot)),
                path: path.clone(),
                earlier: earlier.clone(),
                ..TaskInput::default()
            };
            for &index in segments {
                let segment = &chain.segments[index];
                input.left_out = segment
                    .members
                    .iter()
                    .map(|member| member.name.clone())
                    .filter(|name| chunk.has_step(name, *row))
                    .collect();
                let awaited = segments
                    .iter()
                    .map(|other| chain.segments[*other].name())
                    .filter(|name| segment.waits_for.contains(name));
                let awaited: Vec<_> = awaited.map(Name::as_str).collect();
                let task = NewTask {
                    job: None,
                    object: chunk.schema.object.clone(),
                    record: record.key_text(),
                    lane: segment.lane.clone(),
                    process: segment.name().clone(),
                    event,
                    linked: segments.len() > 1,
                    waits_for: if awaited.is_empty() {
                        Name::default()
                    } else {
                        format!(",{},", awaited.join(",")).into()
                    },
                    flow: None,
                    stage: 0,
                    setup: setups[index].clone(),
                    input: to_json(&input),
                };
                tasks.push((task, awaited.is_empty()));
            }
        }
        Ok(())
    }

    /// Stores tasks in order. Those that are paired with true go straight into jobs.
    pub(super) async fn create_tasks(&mut self, mut tasks: Vec<(NewTask, bool)>) -> Result<()> {
        let mut groups: IndexMap<_, Vec<_>> = IndexMap::new();
        for (task, _) in tasks.iter_mut().filter(|(_, is_ready)| *is_ready) {
            groups.entry((task.flow, task.setup.clone())).or_default().push(&mut task.job);
        }
        for (key, members) in groups {
            let jobs = self.jobs_for(key, members.len()).await?;
            members.into_iter().zip(jobs).for_each(|(member, job)| *member = Some(job));
        }
        self.session
            .create_tasks(&tasks.into_iter().map(|(task, _)| task).collect::<Vec<_>>())
            .await
    }

    /// Finds room for `count` tasks of one flow and setup, and returns the job of each.
    pub(super) async fn jobs_for(
        &mut self,
        key: (Option<i64>, Arc<str>),
        count: usize,
    ) -> Result<Vec<i64>> {
        let setup: Setup = crate::store::from_json(&key.1)?;
        let mut homes = Vec::with_capacity(count);
        if let Some((job, room)) =
            self.aftermath.unfilled.get_mut(&key).filter(|(_, room)| *room > 0)
        {
            homes.resize(count.min(*room), *job);
            *room -= homes.len();
            self.session.add_job_records(*job, homes.len()).await?;
        }
        let sizes =
            (homes.len()..count).step_by(setup.size).map(|start| setup.size.min(count - start));
        let jobs: Vec<_> = sizes.map(|size| setup.job(key.0, size)).collect();
        for (job, id) in jobs.iter().zip(self.create_jobs(&jobs).await?) {
            homes.resize(homes.len() + job.records, id);
            self.aftermath.unfilled.insert(key.clone(), (id, setup.size - job.records));
        }
        Ok(homes)
    }

    /// Creates jobs, and dispatches those that are queued.
    pub(super) async fn create_jobs(&mut self, jobs: &[NewJob]) -> Result<Vec<i64>> {
        let ids = self.session.create_jobs(jobs).await?;
        let queued = jobs.iter().zip(&ids).filter(|(job, _)| job.state == JobState::Queued);
        self.dispatch(
            &queued
                .map(|(spec, &job)| Dispatch { job, turn: 0, calls_out: spec.calls_out })
                .collect::<Vec<_>>(),
        )
        .await?;
        Ok(ids)
    }

    pub(super) async fn dispatch(&mut self, dispatches: &[Dispatch]) -> Result<()> {
        for dispatches in dispatches.chunks(1_000) {
            dispatches
                .iter()
                .for_each(|dispatch| self.aftermath.wake[usize::from(dispatch.calls_out)] = true);
            self.backend.queue.insert(self.session, dispatches).await?;
        }
        Ok(())
    }

    async fn launch(&mut self, launches: &[Launch], actor: &Actor) -> Result<()> {
        // Records that a step starts the same actions for make one flow.
        let same_flow = |a: &Launch, b: &Launch| match (&a.effect, &b.effect) {
            (
                Effect::StartFlow { actions: first, .. },
                Effect::StartFlow { actions: second, .. },
            ) => first == second && a.process.name == b.process.name,
            _ => false,
        };
        for launches in launches.chunk_by(same_flow) {
            let Launch { process, effect, path } = &launches[0];
            match effect {
                Effect::Email(email) => self.queue_email(process, email, path).await?,
                Effect::StartBatch(start) => {
                    let follows = self.follows_a_failure(&process.schema.object, path);
                    self.start_batch(start, actor, follows).await?;
                }
                Effect::RetryBatch(id) => _ = self.retry_batch(*id, Some(process)).await?,
                Effect::StartFlow { actions, .. } => {
                    let records = launches.iter().flat_map(|launch| match &launch.effect {
                        Effect::StartFlow { keys, .. } => {
                            keys.iter().map(|key| (key.to_name(), launch.path.clone())).collect()
                        }
                        _ => Vec::new(),
                    });
                    let name = (process.section == "flow").then_some(&*process.name);
                    self.start_flow(name, actions, records.collect(), actor).await?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}
