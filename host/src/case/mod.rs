//! Test cases: one step of one process, with the database and the network played by a TOML file.
//!
//! A file ([`format`]) becomes a chunk and the rows that queries see ([`scene`]), and replies to
//! callouts ([`canned`]). The step runs as it would in a write or a job, and what it did is held
//! against what the file expects ([`compare`], [`effects`]).

mod canned;
mod compare;
mod effects;
mod format;
#[cfg(feature = "store")]
mod from_job;
mod scene;
mod values;

use std::path::Path;
use std::time::Instant;

use serde::Serialize;
use tokio_util::sync::CancellationToken;

use self::canned::Canned;
use self::format::Case;
use self::scene::Scene;
use crate::quota::{Budget, micros};
use crate::settings::Source;
use crate::trigger::{Chunk, Ending, JobScope, Run, Scope, Step};
use crate::{Event, LogLine, QuotaUse, Result, Tripline};

/// How a test case went.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CaseReport {
    /// Where the step did not do what the case expects. The case passed if there are none.
    pub differences: Vec<Difference>,
    /// How long the step took, in microseconds.
    pub micros: u64,
    /// The quotas that it used, memory among them.
    pub usage: Vec<QuotaUse>,
    /// What the handler logged and printed.
    pub log: Vec<LogLine>,
}

/// One thing that a step did otherwise than its case expects.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// What differs, such as `record 2` or `effect 1`.
    pub place: String,
    /// What the case expects, as it would be written there; absent for nothing.
    pub expected: Option<String>,
    /// What happened, likewise.
    pub actual: Option<String>,
}

impl Tripline {
    /// Runs the test case in a TOML file. The handler runs in the real sandbox, under its grants
    /// and quotas, but reaches neither the database nor the network. Cancel safe.
    ///
    /// # Errors
    ///
    /// [`Error::Settings`](crate::Error::Settings) if the file is no valid case for these
    /// settings. A case that fails is no error; see [`CaseReport::differences`].
    pub async fn run_case(&self, file: impl AsRef<Path>) -> Result<CaseReport> {
        let source = Source::read(file.as_ref())?;
        let case: Case = source.deserialize()?;
        let mut plan = (*self.plan()).clone();
        plan.supplies.clock = case.clock.as_ref().map(|clock| clock.0);
        let Scene { process, mut chunk, rows, actor, batch } = Scene::set(&case, &source, &plan)?;

        let (canned, stopping) = (Canned::new(&case.callouts, &plan), CancellationToken::new());
        let in_job = process.rules.is_async || !chunk.event.is_trigger();
        let job = in_job.then_some(JobScope {
            callouts: &canned,
            write_back: None,
            batch,
            stopping: &stopping,
        });
        let budget = Budget::new(if in_job { plan.job_limits } else { plan.sync_limits });
        let scope =
            Scope { plan: &plan, budget: &budget, actor: &actor, reader: &rows, job: job.as_ref() };
        let (due, started) = (chunk.rows().collect(), Instant::now());
        Run::new(scope, None, Vec::new()).job_step(process, &mut chunk, due).await?;
        let micros = micros(started.elapsed());

        let mut step = chunk.steps.remove(0);
        reject_unfit(&mut step, &mut chunk);
        let log = step.calls.iter().flat_map(|call| &call.log).map(|(_, line)| line.clone());
        let usage = scope.meter(process).report();
        let mut report =
            CaseReport { differences: canned.differences(), micros, usage, log: log.collect() };
        report.differences.extend(compare::records(&case, &source, &step)?);
        report.differences.extend(effects::compare(&case, &source, &plan, &step)?);
        report.differences.extend(compare::totals(&case.expect, &step, &report));
        Ok(report)
    }
}

/// Rejects the records that a write would refuse once the step has changed them.
fn reject_unfit(step: &mut Step, chunk: &mut Chunk) {
    if !matches!(chunk.event, Event::BeforeInsert | Event::BeforeUpdate) {
        return;
    }
    for row in chunk.rows() {
        let item = &chunk.items[row];
        if step.succeeded(row)
            && let Err(error) = chunk.schema.validate(&item.record, item.old.as_ref())
        {
            step.endings[row] = Some(Ending::failed(error));
            step.changes.undo_row(row, &mut chunk.items);
        }
    }
}
