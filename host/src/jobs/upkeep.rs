//! What a worker does besides running jobs. Each chore has a loop of its own, so that one that
//! waits on a lock holds up no other, and none ends on an error.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::recover::Watch;
use super::worker::Shift;
use super::{revivable, schedule, transact};
use crate::Result;
use crate::store::Releasable;
use crate::text::with_causes;

/// The beats in one lease.
const BEATS: u32 = 8;

/// How often the outbox of captured writes is looked at.
const CAPTURE_POLL: Duration = Duration::from_millis(100);

/// Repeats a chore for ever, and logs each of its errors once.
macro_rules! every {
    ($period:expr, $what:literal, $chore:expr) => {
        async {
            let mut last_error = None;
            loop {
                let started = Instant::now();
                let error = $chore.await.err().map(|error| with_causes(&error));
                if let Some(error) = error.as_ref().filter(|_| error != last_error) {
                    tracing::warn!(error, concat!("a worker cannot ", $what));
                }
                last_error = error;
                tokio::time::sleep(rest($period, started.elapsed())).await;
            }
        }
    };
}

/// A chore that a large backlog makes slow is done less often, within reason.
fn rest(period: Duration, took: Duration) -> Duration {
    (took * 10).clamp(period, period * 4)
}

/// Runs until it is dropped.
pub(super) async fn keep_alive(shift: &Shift) {
    let (beat, mut watch) = (shift.lease / BEATS, Watch::default());
    let beats = async {
        loop {
            if let Err(error) = watch.beat(shift).await {
                tracing::warn!(error = with_causes(&error), "a worker cannot record its heartbeat");
            }
            tokio::time::sleep(beat).await;
        }
    };
    let shares = async {
        loop {
            tokio::time::sleep(beat).await;
            if let Err(error) = shift.gates.renew().await {
                tracing::warn!(
                    error = with_causes(&error),
                    "a worker cannot renew its share of an endpoint"
                );
            }
        }
    };
    tokio::join!(beats, shares);
}

/// Runs until it is dropped.
pub(super) async fn tend(shift: &Shift) {
    let (beat, mut watch) = (shift.lease / BEATS, Watch::default());
    let pruning =
        || shift.host.plan().settings().jobs.keep_history.0.clamp(beat, Duration::from_secs(60));
    tokio::join!(
        every!(beat, "take over jobs", watch.recover(shift)),
        every!(beat * 2, "look for work that is no longer held up", sweep(shift)),
        every!(
            Duration::from_secs(1),
            "start scheduled batches",
            schedule::start_due(&shift.backend, &shift.host.plan())
        ),
        every!(Duration::from_secs(2), "follow the app's tables", shift.host.follow_tables()),
        every!(
            Duration::from_secs(2),
            "save its activity",
            shift.backend.tallies.save(&shift.backend.store)
        ),
        every!(
            Duration::from_secs(1),
            "correct the planner's statistics",
            shift.backend.store.correct_statistics()
        ),
        every!(
            pruning(),
            "prune the history",
            shift.backend.store.prune(&shift.host.plan().settings().jobs)
        ),
        every!(
            if shift.captures() { CAPTURE_POLL } else { Duration::from_secs(2) },
            "take captured writes",
            drain_outbox(shift)
        ),
    );
}

pub(super) async fn drain_outbox(shift: &Shift) -> Result<()> {
    let plan = shift.host.plan();
    while shift.backend.store.reader().has_captured(&plan).await? {
        transact!(&shift.backend, &plan, |commit| {
            let captured = commit.session.take_captured(&plan, None).await?;
            commit.queue_captured(captured).await?;
        });
    }
    Ok(())
}

/// Picks up what a resume or a reload has freed, and what two commits that raced each left for
/// the other.
pub(super) async fn sweep(shift: &Shift) -> Result<()> {
    let (plan, reader) = (shift.host.plan(), shift.backend.store.reader());
    let held = revivable(&reader, &plan).await?;
    let has_tasks = !reader.runnable_tasks(Releasable::All, false).await?.is_empty();
    let has_batches =
        reader.open_batches().await?.iter().any(|(_, state)| *state < crate::BatchState::Preparing);
    // New settings may allow an endpoint more. If they do not, its jobs are postponed again.
    let is_new = !shift.tried_postponed.lock().ptr_eq(&Arc::downgrade(&plan));
    let has_postponed = is_new && reader.has_postponed_jobs().await?;
    if has_tasks || has_batches || has_postponed || !held.is_empty() {
        transact!(&shift.backend, &plan, |commit| {
            commit.revive(&held).await?;
            if has_tasks {
                commit.release(Releasable::All).await?;
            }
            if has_postponed {
                commit.dispatch(&commit.session.requeue_postponed().await?).await?;
            }
            commit.promote_batches().await?;
        });
    }
    *shift.tried_postponed.lock() = Arc::downgrade(&plan);
    Ok(())
}
