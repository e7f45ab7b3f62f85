//! Runs one process over some records, as one call or many.

use std::sync::Arc;

use super::call::Called;
use super::chunk::Call;
use super::due::check_dependencies;
use super::pace::excuse_overrun;
use super::{Chunk, Effect, Ending, JobScope, Run, Step};
use crate::plan::{Code, Process};
use crate::quota::{Quota, Unit};
use crate::sandbox::Component;
use crate::{Failure, Result, Shape};

impl Run<'_> {
    /// Runs a process of a job over the rows that are due, and adds the step to the chunk. Its
    /// effects wait for the job's commit.
    pub(crate) async fn job_step<'c>(
        &mut self,
        process: &Arc<Process>,
        chunk: &'c mut Chunk,
        mut rows: Vec<usize>,
    ) -> Result<&'c mut Step> {
        let mut step = Step::new(process, chunk);
        if let Some(reason) = self.switched_off(process, chunk.event) {
            let skipped = Ending::Skipped(reason.into());
            rows.drain(..).for_each(|row| step.endings[row] = Some(skipped.clone()));
        }
        let step = self.run_step(step, chunk, rows).await?;
        step.standing_effects()
            .for_each(|(_, _, effect)| effect.change_bypasses(&mut self.bypasses));
        Ok(chunk.steps.push_mut(step))
    }

    /// Calls the step's handler for those of `rows` whose dependencies hold, and makes its changes
    /// in the chunk's records.
    pub(super) async fn run_step(
        &self,
        mut step: Step,
        chunk: &mut Chunk,
        mut rows: Vec<usize>,
    ) -> Result<Step> {
        check_dependencies(&mut step, chunk, &mut rows);
        if rows.is_empty() {
            return Ok(step);
        }
        let process = step.process.clone();
        let calls = match (&process.code, self.scope.job) {
            (Code::Component(component), None) => {
                self.call_inline((&process, component), chunk, rows).await?
            }
            (Code::Component(component), Some(job)) => {
                let (calls, unstarted) =
                    Box::pin(self.call_in_job(job, (&process, component), chunk, &rows)).await?;
                rows.iter().for_each(|row| step.endings[*row] = Some(unstarted.clone()));
                calls
            }
            (Code::WriteBack, job) => {
                let Some(org) = job.and_then(|job| job.write_back) else { return Ok(step) };
                let keys: Vec<_> = rows.iter().map(|row| chunk.items[*row].record.key()).collect();
                let started = std::time::Instant::now();
                let endings = org.send(self.scope.plan, &process, &keys).await?;
                vec![Called {
                    endings: rows.iter().copied().zip(endings).collect(),
                    call: Call { rows, time: started.elapsed(), ..Call::default() },
                    ..Called::default()
                }]
            }
            (Code::Flow(actions), _) => {
                let start = |row: &usize| Effect::StartFlow {
                    keys: vec![chunk.items[*row].record.key().clone()],
                    actions: actions.clone(),
                };
                let effects = rows.iter().map(|row| (Some(*row), start(row))).collect();
                vec![Called {
                    call: Call { rows, effects, ..Call::default() },
                    ..Called::default()
                }]
            }
        };
        calls.into_iter().for_each(|called| merge(&mut step, chunk, called, self.keeps_history));
        if self.keeps_history {
            step.usage = self.scope.meter(&process).report();
        }
        Ok(step)
    }

    async fn call_inline(
        &self,
        (process, component): (&Process, &Component),
        chunk: &Chunk,
        rows: Vec<usize>,
    ) -> Result<Vec<Called>> {
        let divisible = process.needs.shape == Shape::PerRecord && rows.len() > 1;
        let before = divisible.then(|| self.scope.budget.snapshot());
        let together = self.scope.call(process, component, chunk, rows).await?;
        let ends_all = |called: &Called| {
            called.call.failure.as_ref().is_some_and(|failure| failure.shared_quota().is_some())
        };
        let Some(before) =
            before.filter(|_| together.call.failure.is_some() && !ends_all(&together))
        else {
            return Ok(vec![together]);
        };
        // Some record spoiled the call. Each on its own shows which.
        self.scope.budget.restore(&before);
        let mut calls = Vec::new();
        for row in together.call.rows {
            calls.push(Box::pin(self.scope.call(process, component, chunk, vec![row])).await?);
        }
        Ok(calls)
    }

    /// Returns the calls, and how the rows that are in none of them end.
    async fn call_in_job(
        &self,
        job: &JobScope<'_>,
        handler: (&Process, &Component),
        chunk: &Chunk,
        rows: &[usize],
    ) -> Result<(Vec<Called>, Ending)> {
        let ((process, component), scope) = (handler, self.scope);
        if process.needs.shape == Shape::PerRecord {
            if process.main_endpoint().is_none() && !process.touches_more() && rows.len() > 1 {
                let before = scope.budget.snapshot();
                let together = scope.call(process, component, chunk, rows.to_vec()).await?;
                if together.call.failure.is_none() && made_progress(&together) {
                    return Ok((vec![together], Ending::Deferred(None)));
                }
                scope.budget.restore(&before);
            }
            let fresh = self.has_fresh_budget(process);
            let (mut calls, unstarted) = scope.call_each(job, handler, chunk, rows).await?;
            if fresh && !calls.iter().any(made_progress) {
                calls.iter_mut().for_each(refuse_deferral);
            }
            return Ok((calls, unstarted));
        }
        let size =
            if process.needs.shape == Shape::Batch { rows.len() } else { scope.plan.chunk_size() };
        let mut calls = Vec::new();
        for rows in rows.chunks(size) {
            match job
                .stopping
                .run_until_cancelled(job.callouts.admit(process.main_endpoint(), None))
                .await
            {
                Some(Ok(admitted)) => drop(admitted),
                unadmitted => {
                    return Ok((
                        calls,
                        Ending::Deferred(unadmitted.and_then(Result::err).map(Arc::new)),
                    ));
                }
            }
            let (fresh, meter) = (self.has_fresh_budget(process), scope.meter(process));
            let left = meter.all_left();
            let mut called = scope.call(process, component, chunk, rows.to_vec()).await?;
            if fresh && !made_progress(&called) {
                refuse_deferral(&mut called);
            }
            excuse_overrun(&mut called, &meter, &left);
            calls.push(called);
        }
        Ok((calls, Ending::Deferred(None)))
    }

    fn has_fresh_budget(&self, process: &Process) -> bool {
        let meter = self.scope.meter(process);
        Quota::ALL
            .iter()
            .all(|quota| quota.unit() == Unit::Size || meter.left(*quota) == meter.limit(*quota))
    }
}

fn made_progress(called: &Called) -> bool {
    called.endings.iter().filter(|(_, ending)| *ending == Ending::Deferred(None)).count()
        < called.call.rows.len()
}

/// A new transaction would offer nothing that this one did not.
fn refuse_deferral(called: &mut Called) {
    called.end_all(&Ending::failed(Failure::malformed(
        "the handler deferred every record on a fresh budget, so it would never finish",
    )));
}

fn merge(
    step: &mut Step,
    chunk: &mut Chunk,
    Called { call, endings, proposals, .. }: Called,
    history: bool,
) {
    call.rows.iter().for_each(|row| _ = step.endings[*row].replace(Ending::Succeeded));
    let all_stand = endings.is_empty();
    // The first ending that is no success stands.
    for (row, ending) in endings {
        if step.succeeded(row) {
            step.endings[row] = Some(ending);
        }
    }
    let stand =
        |row: usize| all_stand || step.endings[row].as_ref().is_some_and(Ending::is_success);
    for proposal in proposals {
        step.changes.make(proposal, &mut chunk.items, stand, history);
    }
    let data = |for_row: bool| {
        call.effects.iter().filter(move |(row, _)| row.is_some() == for_row).filter_map(
            |(row, effect)| match effect {
                Effect::Data(data) => Some((row, data)),
                _ => None,
            },
        )
    };
    // A record's own data goes in last, over that of the whole call.
    for (row, data) in data(false).next_back().into_iter().chain(data(true)) {
        let data: Arc<str> = data.to_string().into();
        for &row in if row.is_some() { row.as_slice() } else { &call.rows } {
            if step.succeeded(row) {
                step.data.insert(row, data.clone());
            }
        }
    }
    step.calls.push(call);
}
