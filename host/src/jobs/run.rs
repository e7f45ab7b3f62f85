//! What a worker does with a dispatch: whether the job runs now, and what if the host fails it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use jiff::Timestamp;

use super::attempt::Attempt;
use super::worker::Shift;
use super::{Commit, batch, chain, email, transact};
use crate::plan::{Plan, Process, retry_delay};
use crate::store::{Dispatch, JobKind, JobRow, JobState, is_transient};
use crate::text::{Name, with_causes};
use crate::{Error, Result};

const AFTER_AN_OUTAGE: Duration = Duration::from_secs(1);

/// Returns a delay if the same dispatch is to come again.
pub(super) async fn run(shift: &Shift, dispatch: Dispatch) -> Option<Duration> {
    let panicked = |_| Err(Error::host("the host panicked")("this is a bug in Tripline"));
    let error = match AssertUnwindSafe(run_if_due(shift, dispatch))
        .catch_unwind()
        .await
        .unwrap_or_else(panicked)
    {
        Ok(delay) => return delay,
        Err(error) => error,
    };
    tracing::warn!(job = dispatch.job, error = with_causes(&error), "a job could not be run");
    if is_transient(&error) || count_error(shift, dispatch, &error).await.is_err() {
        Some(AFTER_AN_OUTAGE)
    } else {
        None
    }
}

async fn run_if_due(shift: &Shift, dispatch: Dispatch) -> Result<Option<Duration>> {
    let reader = shift.backend.store.reader();
    let current = |job: &JobRow| job.turn == dispatch.turn && job.spec.state == JobState::Queued;
    let Some(mut job) = reader.job(dispatch.job).await?.filter(current) else { return Ok(None) };
    if let Ok(delay) = job.spec.run_at.duration_since(Timestamp::now()).try_into() {
        return Ok(Some(delay));
    }
    // A job that may have killed a worker runs alone, so that it takes no other down with it.
    let _alone = if job.suspect { Some(shift.floor.write().await) } else { None };
    let _among_others = if job.suspect { None } else { Some(shift.floor.read().await) };
    if shift.stopping.is_cancelled() {
        return Ok(Some(Duration::ZERO));
    }

    let (plan, outside) = shift.current()?;
    let pauses = reader.pauses().await?;
    let members = match find_members(&plan, job.spec.kind, &job.spec.members, &job.spec.object) {
        _ if is_paused(&pauses, &job.spec.members) => Err((JobState::Paused, None)),
        members => members.map_err(|reason| (JobState::Parked, Some(reason))),
    };
    let members = match members {
        Ok(members) => members,
        Err((state, reason)) => {
            (job.spec.state, job.suspect) = (state, job.suspect && state == JobState::Paused);
            return Ok(transact!(&shift.backend, &plan, |commit| commit
                .put_back(&job, reason.as_deref())
                .await
                .map(|()| None)?));
        }
    };
    if job.suspect {
        shift.backend.store.writer().start_alone(&job).await?;
    }
    let attempt = Attempt { shift, plan: &plan, outside: &outside, job: &job, members: &members };
    match job.spec.kind {
        JobKind::Chain | JobKind::Flow => chain::run(&attempt).await?,
        JobKind::Email => email::run(&attempt).await?,
        _ => batch::run(&attempt).await?,
    }
    Ok(None)
}

pub(crate) fn is_paused(pauses: &[String], members: &[Name]) -> bool {
    pauses.iter().any(|paused| paused == "*" || members.iter().any(|member| member == paused))
}

/// A job's processes, or why it cannot run under these settings.
pub(super) fn find_members(
    plan: &Plan,
    kind: JobKind,
    names: &[Name],
    object: &str,
) -> Result<Vec<Arc<Process>>, String> {
    let section = match kind {
        JobKind::Email if plan.settings().smtp.is_none() => {
            return Err("the settings have no [smtp] section".to_owned());
        }
        JobKind::Email => return Ok(Vec::new()),
        JobKind::Chain => "process",
        JobKind::Flow => "action",
        _ => "batch",
    };
    let find = |name: &Name| {
        let found =
            plan.declared(section, name).ok().filter(|process| process.schema.object == object);
        found
            .cloned()
            .ok_or_else(|| format!("the settings have no {section} `{name}` on `{object}`"))
    };
    let members: Vec<_> = names.iter().map(find).collect::<Result<_, _>>()?;
    // Skipping them would lose work that was due when it was queued.
    match kind {
        JobKind::Chain if plan.settings().triggers.skip_all => Err("`skip_all` is set".to_owned()),
        _ if members.iter().all(|member| !member.rules.active) => {
            Err("`active` is false".to_owned())
        }
        _ => Ok(members),
    }
}

async fn count_error(shift: &Shift, dispatch: Dispatch, error: &Error) -> Result<()> {
    let plan = shift.host.plan();
    transact!(&shift.backend, &plan, |commit| {
        if let Some(job) =
            commit.session.job(dispatch.job).await?.filter(|job| job.turn == dispatch.turn)
        {
            commit.count_lost_attempt(job, &with_causes(error), true).await?;
        }
    });
    Ok(())
}

impl Commit<'_, '_> {
    /// Gives a job that did not run a new turn, or sets it aside, unless it has been taken away.
    pub(super) async fn put_back(&mut self, job: &JobRow, reason: Option<&str>) -> Result<()> {
        if self.session.hold_job(job.id, job.turn).await? {
            self.reset(job, reason).await?;
        }
        Ok(())
    }

    pub(super) async fn reset(&mut self, job: &JobRow, reason: Option<&str>) -> Result<()> {
        let dispatch = self.session.reset_job(job, reason).await?;
        if job.spec.state == JobState::Queued { self.dispatch(&[dispatch]).await } else { Ok(()) }
    }

    /// Counts an attempt that ended with no commit, and parks the job if that was its last.
    pub(super) async fn count_lost_attempt(
        &mut self,
        mut job: JobRow,
        cause: &str,
        back_off: bool,
    ) -> Result<()> {
        let defaults = &self.plan.settings().jobs;
        let process = self.plan.processes.get(&job.spec.members[0]);
        let (most, backoff) = process
            .map_or((defaults.max_attempts.get(), defaults.backoff.0), |process| {
                (process.max_attempts, process.backoff)
            });
        // A suspect's attempts are counted as they start.
        job.spec.attempts += u32::from(!job.suspect);
        job.suspect |= !back_off;
        let attempts = job.spec.attempts;
        if attempts >= most {
            (job.spec.state, job.suspect) = (JobState::Parked, true);
        } else if back_off {
            job.spec.run_at = Timestamp::now() + retry_delay(backoff, attempts);
        }
        self.put_back(
            &job,
            Some(&crate::text::printable(&format!("{cause} (attempt {attempts} of {most})"), 1000)),
        )
        .await
    }
}
