//! A job of tasks: an async process with those that it takes along, or one action of a flow.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;

use super::Commit;
use super::attempt::{Admit, Attempt, Work};
use super::payload::{Progress, Setup, TaskInput, to_json};
use super::standing::{Again, Standing};
use crate::plan::Process;
use crate::record::{Record, Schema};
use crate::store::{
    JobRow, JobState, NewJob, Report, Session, Task, TaskState, TaskUpdate, from_json,
};
use crate::text::Name;
use crate::trigger::{Carried, Chunk, Item, Status};
use crate::{Actor, Event, Result};

struct Tasks<'a> {
    job: &'a JobRow,
    actor: Actor,
    /// By row.
    tasks: Vec<Loaded>,
    standings: Vec<Standing>,
    /// Those that must wait for earlier work after all.
    blocked: Vec<Task>,
    first_rival: Option<usize>,
}

struct Loaded {
    task: Task,
    left_out: Vec<Name>,
    progress: Progress,
    /// Why an action does not run.
    skip: Option<Arc<str>>,
}

pub(super) async fn run(attempt: &Attempt<'_>) -> Result<()> {
    let (job, reader) = (attempt.job, attempt.shift.backend.store.reader());
    let schema = &attempt.members[0].schema;
    let (blocked, tasks): (Vec<_>, Vec<_>) = reader
        .job_tasks(job.id, TaskState::Queued)
        .await?
        .into_iter()
        .partition(|task| task.blocked);
    let (event, actor) = occasion(&tasks)?;
    let (mut tasks, mut items) = load(&reader, schema, tasks).await?;
    refresh(&reader, attempt.members, event, &mut tasks, &mut items).await?;
    let standings: Vec<_> = tasks.iter().map(|loaded| loaded.progress.standing.clone()).collect();
    let first_rival = standings.iter().position(|standing| standing.has_rival);
    attempt
        .complete(
            attempt.members,
            Chunk::new(schema, event, items),
            &Tasks { job, actor, tasks, standings, blocked, first_rival },
        )
        .await
}

/// The records that failed for good in a job, as `process` saw them.
pub(super) async fn failed_tasks(
    reader: &Session<'_>,
    job: &JobRow,
    process: &Arc<Process>,
) -> Result<(Chunk, Actor)> {
    let tasks = reader.job_tasks(job.id, TaskState::Failed).await?;
    let (event, actor) = occasion(&tasks)?;
    let (mut tasks, mut items) = load(reader, &process.schema, tasks).await?;
    refresh(reader, std::slice::from_ref(process), event, &mut tasks, &mut items).await?;
    items.retain_mut(|item| {
        let own = item.carried.as_mut().and_then(|carried| carried.earlier.remove(&process.name));
        own.is_some_and(|own| own.status == Status::Failed)
    });
    Ok((Chunk::new(&process.schema, event, items), actor))
}

/// The event and the actor, which all tasks of a job share.
fn occasion(tasks: &[Task]) -> Result<(Event, Actor)> {
    let setup = tasks.first().map(|task| from_json::<Setup>(&task.setup)).transpose()?;
    Ok(setup.map_or((Event::Action, Actor::new()), |setup| (setup.event, setup.actor)))
}

/// Rebuilds each record as its event and the steps since then left it.
async fn load(
    reader: &Session<'_>,
    schema: &Arc<Schema>,
    tasks: Vec<Task>,
) -> Result<(Vec<Loaded>, Vec<Item>)> {
    let linked: Vec<_> = tasks.iter().filter(|task| task.linked).map(|task| task.event).collect();
    let mut siblings: HashMap<i64, Vec<Task>> = HashMap::new();
    reader
        .finished_siblings(&linked)
        .await?
        .into_iter()
        .for_each(|sibling| siblings.entry(sibling.event).or_default().push(sibling));
    let rebuild = |task: Task| {
        let (input, progress): (TaskInput, _) =
            (from_json(&task.input)?, Progress::parse(task.progress.as_deref())?);
        let (mut record, mut earlier, mut skip) = (schema.blank(), input.earlier, None);
        record.put(schema.key, schema.key().convert_stored(task.record.clone().into()));
        let old = input.old.map(|snapshot| {
            let mut old = record.clone();
            snapshot.copy_to(&mut old);
            old
        });
        input.new.copy_to(&mut record);
        let is_action = input.action.is_some();
        for sibling in siblings
            .get(&task.event)
            .into_iter()
            .flatten()
            .filter(|sibling| !is_action || sibling.stage < task.stage)
        {
            let theirs = Progress::parse(sibling.progress.as_deref())?;
            if is_action && sibling.state != TaskState::Done && skip.is_none() {
                let fate = theirs
                    .results
                    .get(&sibling.process)
                    .map_or_else(|| "was cancelled".to_owned(), ToString::to_string);
                skip = Some(format!("the earlier action `{}` {fate}", sibling.process).into());
            }
            theirs.changes.copy_to(&mut record);
            earlier.extend(theirs.results);
        }
        progress.changes.copy_to(&mut record);
        earlier.extend(progress.results.clone());
        let event_id = compact_str::format_compact!("{:x}.{}", task.event, task.stage);
        let carried =
            Carried { event_id, earlier, input: input.action.map(|input| input.to_string()) };
        let item = Item { record, old, path: input.path, carried: Some(Box::new(carried)) };
        Ok((Loaded { task, left_out: input.left_out, progress, skip }, item))
    };
    tasks.into_iter().map(rebuild).collect()
}

/// Reads current values for actions, after a stale run, and for fields that the event lacks.
async fn refresh(
    reader: &Session<'_>,
    members: &[Arc<Process>],
    event: Event,
    tasks: &mut [Loaded],
    items: &mut [Item],
) -> Result<()> {
    let mut needed: Vec<_> =
        members.iter().flat_map(|member| member.needs.fields.iter().copied()).collect();
    needed.sort_unstable();
    needed.dedup();
    let replaces = |loaded: &Loaded| {
        event == Event::Action || (loaded.progress.standing.outdated && !event.is_delete())
    };
    let lacks = |record: &Record| !needed.iter().all(|field| record.has(*field));
    let rows: Vec<_> = (0..items.len())
        .filter(|row| replaces(&tasks[*row]) || lacks(&items[*row].record))
        .collect();
    let keys: Vec<_> = rows.iter().map(|row| items[*row].record.key()).collect();
    let stored = reader.load(&members[0].schema, Some(&needed), &keys, false).await?;
    for (row, stored) in rows.into_iter().zip(stored) {
        let Item { record, old, .. } = &mut items[row];
        match stored {
            Some(stored) if replaces(&tasks[row]) => *record = stored,
            Some(stored) => record.fill_from(&stored),
            None if event == Event::Action => {
                _ = tasks[row].skip.get_or_insert_with(|| "the record no longer exists".into())
            }
            None => {}
        }
        old.iter_mut().for_each(|old| old.fill_from(record));
    }
    Ok(())
}

#[async_trait]
impl Work for Tasks<'_> {
    fn actor(&self) -> &Actor {
        &self.actor
    }

    fn standings(&self) -> &[Standing] {
        &self.standings
    }

    fn admits(&self, process: &Process, row: usize) -> Admit {
        let Loaded { left_out, progress, skip, .. } = &self.tasks[row];
        if left_out.contains(&process.name) || progress.results.contains_key(&process.name) {
            Admit::Done
        } else if self.standings[row].has_rival && self.first_rival != Some(row) {
            Admit::Hold
        } else {
            skip.clone().map_or(Admit::Run, Admit::Skip)
        }
    }

    async fn conclude(
        &self,
        commit: &mut Commit<'_, '_>,
        chunk: &Chunk,
        report: Report,
    ) -> Result<JobState> {
        let (job, now, state) = (self.job, Timestamp::now(), report.state());
        let wait = |task: &Task| TaskUpdate {
            id: task.id,
            job: None,
            state: TaskState::Waiting,
            progress: None,
        };
        let (mut updates, mut finished): (Vec<_>, _) =
            (self.blocked.iter().map(wait).collect(), Vec::new());
        let mut failed_earlier = Vec::new();
        // One follow-on job for what can go on at once, and one for what has to wait.
        let follow_on =
            || (NewJob { records: 0, attempts: 0, run_at: now, ..job.spec.clone() }, Vec::new());
        let mut follow_ons = [follow_on(), follow_on()];
        for (row, loaded) in self.tasks.iter().enumerate() {
            let (id, mut standing) = (loaded.task.id, self.standings[row].clone());
            let again = standing.advance(chunk, row, now);
            let is_over = |name: &Name| {
                chunk.has_step(name, row)
                    || loaded.left_out.contains(name)
                    || loaded.progress.results.contains_key(name)
            };
            let again =
                again.or_else(|| (!job.spec.members.iter().all(is_over)).then_some(Again::Now));
            let all_went_well = || {
                loaded.progress.results.is_empty()
                    && chunk
                        .steps
                        .iter()
                        .all(|step| step.succeeded(row) || step.endings[row].is_none())
            };
            if again.is_none() && !loaded.task.linked && job.spec.flow.is_none() && all_went_well()
            {
                finished.push(id);
                continue;
            }
            let progress = advance(loaded, (job.id, chunk), row, standing)?;
            let has = |status| progress.results.values().any(|result| result.status == status);
            let state = match again {
                Some(again) => {
                    let (next, members) = &mut follow_ons[usize::from(again != Again::Now)];
                    next.records += 1;
                    next.attempts = next.attempts.max(progress.standing.attempts);
                    next.run_at =
                        if let Again::At(at) = again { next.run_at.max(at) } else { next.run_at };
                    members.push(updates.len());
                    TaskState::Queued
                }
                None if has(Status::Failed) => TaskState::Failed,
                None if has(Status::Skipped) && job.spec.flow.is_some() => TaskState::Skipped,
                None => TaskState::Done,
            };
            // A retry looks for a failed task under the job that failed.
            let home = progress.failed_in.filter(|_| state == TaskState::Failed).unwrap_or(job.id);
            failed_earlier.extend((home != job.id).then_some(home));
            updates.push(TaskUpdate {
                id,
                job: Some(home),
                state,
                progress: Some(to_json(&progress)),
            });
        }
        for (next, members) in follow_ons.into_iter().filter(|(next, _)| next.records > 0) {
            let id = commit.create_follow_on(next, chunk).await?;
            members.into_iter().for_each(|index| updates[index].job = id);
        }
        commit.session.delete_tasks(&finished).await?;
        commit.session.update_tasks(&updates).await?;
        if !failed_earlier.is_empty() {
            commit.session.close_jobs(&failed_earlier, JobState::Failed).await?;
        }
        if self.tasks.is_empty() {
            commit.session.delete_job(job.id).await?;
        } else {
            commit.session.finish_job(job.id, state, &report).await?;
        }
        let records: Vec<_> = self
            .tasks
            .iter()
            .map(|loaded| &loaded.task)
            .chain(&self.blocked)
            .map(|task| task.record.clone())
            .collect();
        commit.release_after(&job.spec.object, &records, job.spec.flow).await?;
        if !chunk.items.iter().any(|item| commit.follows_a_failure(&job.spec.object, &item.path)) {
            commit.record_job_failures(job, &report.failures).await?;
        }
        Ok(state)
    }
}

/// A task's progress with this job's steps added.
fn advance(
    loaded: &Loaded,
    (job, chunk): (i64, &Chunk),
    row: usize,
    standing: Standing,
) -> Result<Progress> {
    let mut progress = Progress { standing, ..Progress::parse(loaded.task.progress.as_deref())? };
    for step in &chunk.steps {
        if let Some(verdict) = step.verdict(row) {
            progress.failed_in =
                (verdict.status == Status::Failed).then_some(job).or(progress.failed_in);
            progress.results.insert(step.process.name.clone(), verdict);
        }
        step.changes
            .iter()
            .filter(|change| change.row == row)
            .for_each(|change| progress.changes.set(&chunk.schema, change.field, change.new));
    }
    Ok(progress)
}
