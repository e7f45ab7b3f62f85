//! Background work: chains, flows, batches and emails. This is the only module that knows River.
//!
//! A writer turns its journal into jobs and tasks in its own transaction ([`commit`]). River
//! hands each job's id to a worker ([`queue`], [`worker`]), which runs its steps with no lock held
//! and then commits them behind a fence ([`attempt`]). Order, attempts and outcomes live in
//! Tripline's own rows.

mod attempt;
mod batch;
mod chain;
mod commit;
mod convoy;
mod email;
mod failures;
mod flow;
mod payload;
mod queue;
mod recover;
mod release;
mod repair;
mod replay;
mod run;
mod schedule;
mod standing;
mod tally;
mod upkeep;
mod worker;

use tokio::sync::watch;

pub(crate) use self::commit::{Aftermath, Commit};
pub(crate) use self::email::Mailer;
pub use self::flow::Rerun;
pub(crate) use self::payload::Setup;
use self::queue::Queue;
pub(crate) use self::repair::revivable;
pub(crate) use self::replay::Replay;
pub(crate) use self::run::is_paused;
pub(crate) use self::schedule::check_schedules;
pub use self::tally::ProcessMetrics;
use self::tally::Tallies;
pub use self::worker::{WorkReport, Worker};
use crate::Result;
use crate::store::Store;

/// A database with its job queue.
pub(crate) struct Backend {
    pub(crate) store: Store,
    queue: Queue,
    convoy: convoy::Convoy,
    pub(crate) tallies: Tallies,
    /// Counts the commits that gave each queue work, to wake this process's workers at once.
    wakes: watch::Sender<[u64; 2]>,
}

impl Backend {
    /// Brings Tripline's and River's tables up to date.
    pub(crate) async fn open(store: Store) -> Result<Self> {
        store.migrate().await?;
        Ok(Self {
            queue: Queue::open(&store).await?,
            store,
            convoy: convoy::Convoy::default(),
            tallies: Tallies::default(),
            wakes: watch::Sender::default(),
        })
    }

    /// The jobs that workers have just now.
    pub(crate) async fn running_jobs(&self) -> Result<Vec<i64>> {
        Ok(self.queue.running().await?.into_iter().map(|claim| claim.dispatch.job).collect())
    }

    /// Commits a transaction, and then does what was left for afterwards.
    pub(crate) async fn commit(
        &self,
        session: crate::store::Session<'_>,
        mut aftermath: Aftermath,
    ) -> Result<()> {
        session.store_history(std::mem::take(&mut aftermath.history)).await?;
        session.commit().await?;
        self.committed(aftermath);
        Ok(())
    }

    pub(crate) fn committed(&self, aftermath: Aftermath) {
        self.tallies.add(aftermath.tallies);
        self.wake(aftermath.wake);
    }

    fn wake(&self, queues: [bool; 2]) {
        if queues.contains(&true) {
            self.wakes.send_modify(|counts| {
                counts.iter_mut().zip(queues).for_each(|(count, wake)| *count += u64::from(wake))
            });
        }
    }
}

/// Runs `$body` with a [`Commit`] in a transaction of its own, and commits it.
macro_rules! transact {
    ($backend:expr, $plan:expr, |$commit:ident| $body:expr) => {{
        let backend: &$crate::jobs::Backend = $backend;
        let (session, mut aftermath) =
            (backend.store.begin().await?, $crate::jobs::Aftermath::default());
        let $commit = &mut $crate::jobs::Commit {
            backend,
            plan: $plan,
            session: &session,
            aftermath: &mut aftermath,
        };
        let outcome = $body;
        backend.commit(session, aftermath).await?;
        outcome
    }};
}
pub(crate) use transact;
