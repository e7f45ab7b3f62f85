//! Whether background work is getting done.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::{PollStatus, Tripline};
use crate::jobs::is_paused;
use crate::{Activity, EndpointStatus, JobState, ProcessMetrics, Result, WorkerStatus};

/// Jobs whose endpoint cannot be called before this count as postponed, and are not awaited.
pub(crate) fn horizon() -> Timestamp {
    Timestamp::now() + Duration::from_mins(10)
}

/// The state of all background work.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Status {
    /// Whether `problems` is empty.
    pub healthy: bool,
    /// What keeps work from being done.
    pub problems: Vec<String>,
    /// The workers that have not stopped.
    pub workers: Vec<WorkerStatus>,
    /// The latest heartbeat of any worker, stopped or not.
    #[schemars(with = "Option<String>")]
    pub last_heartbeat: Option<Timestamp>,
    /// How long the oldest job that is due has been waiting or running.
    pub oldest_waiting_seconds: Option<f64>,
    /// How many jobs workers have just now.
    pub running: u64,
    /// Each process, batch and action that has unfinished or failed work.
    pub processes: Vec<ProcessStatus>,
    /// The names that are paused; `*` stands for all.
    pub paused: Vec<String>,
    /// The endpoints that have been called.
    pub endpoints: Vec<EndpointStatus>,
    /// The Salesforce polls.
    pub polls: Vec<PollStatus>,
}

/// The unfinished and failed work of one process, batch or action.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ProcessStatus {
    /// Its name.
    pub process: String,
    /// The records that it has yet to finish.
    pub pending_records: u64,
    /// Its jobs that are running, due, or awaiting a retry.
    pub queued: u64,
    /// Those that wait for an endpoint's next day or long pause.
    pub postponed: u64,
    /// Those that are paused.
    pub paused: u64,
    /// Those that are parked.
    pub parked: u64,
    /// Those that have failed.
    pub failed: u64,
    /// How long the oldest that is due has been waiting or running.
    pub oldest_waiting_seconds: Option<f64>,
}

impl Tripline {
    /// Returns the state of all background work.
    ///
    /// # Errors
    ///
    /// If the database fails.
    pub async fn status(&self) -> Result<Status> {
        let (backend, now) = (self.backend()?, Timestamp::now());
        let reader = backend.store.reader();
        let mut processes = BTreeMap::<String, ProcessStatus>::new();
        for (process, records) in reader.waiting_tasks().await? {
            processes.entry(process).or_default().pending_records = records;
        }
        let paused = reader.pauses().await?;
        for backlog in reader.backlog(horizon()).await? {
            // Only a worker marks a job as paused, and there may be none.
            let is_paused = is_paused(&paused, &[(&backlog.process).into()]);
            let status = processes.entry(backlog.process).or_default();
            status.pending_records +=
                if backlog.state == JobState::Failed { 0 } else { backlog.records };
            match backlog.state {
                JobState::Queued if is_paused => status.paused += backlog.jobs,
                JobState::Queued if backlog.postponed => status.postponed = backlog.jobs,
                JobState::Queued => {
                    status.queued = backlog.jobs;
                    status.oldest_waiting_seconds =
                        Some(now.duration_since(backlog.oldest).as_secs_f64())
                            .filter(|age| *age >= 0.0);
                }
                JobState::Paused => status.paused += backlog.jobs,
                JobState::Parked => status.parked = backlog.jobs,
                JobState::Failed => status.failed = backlog.jobs,
                _ => {}
            }
        }
        let processes: Vec<_> = processes
            .into_iter()
            .map(|(process, status)| ProcessStatus { process, ..status })
            .collect();
        let oldest_waiting_seconds = processes
            .iter()
            .filter_map(|status| status.oldest_waiting_seconds)
            .max_by(f64::total_cmp);
        let mut workers = reader.workers().await?;
        let last_heartbeat = workers.iter().map(|worker| worker.beat_at).max();
        workers.retain(|worker| !worker.has_stopped);

        let mut problems = Vec::new();
        if !workers.iter().any(|worker| worker.alive)
            && (oldest_waiting_seconds.is_some() || reader.has_captured(&self.plan()).await?)
        {
            problems.push("work is waiting, and no worker is alive".to_owned());
        }
        problems.extend(
            processes
                .iter()
                .filter(|status| status.parked > 0)
                .map(|status| format!("`{}` has parked jobs", status.process)),
        );
        let polls = self.poll_statuses().await?;
        problems.extend(polls.iter().flat_map(PollStatus::problems));
        Ok(Status {
            polls,
            healthy: problems.is_empty(),
            running: backend.running_jobs().await?.len() as u64,
            paused,
            endpoints: reader.endpoints().await?,
            problems,
            workers,
            last_heartbeat,
            oldest_waiting_seconds,
            processes,
        })
    }

    /// Returns what each process has done in the `last` while, on all hosts, in stretches of
    /// `minutes`, the oldest first. A host's latest seconds arrive with its worker or its `close`.
    ///
    /// # Errors
    ///
    /// If the database fails.
    pub async fn activity(&self, last: Duration, minutes: u32) -> Result<Vec<Activity>> {
        let (backend, since) =
            (self.backend()?, Timestamp::now().checked_sub(last).unwrap_or_default());
        backend.store.reader().activity(since, minutes.max(1)).await
    }

    /// Returns what each process has done on this host since it was opened.
    pub fn metrics(&self) -> Vec<ProcessMetrics> {
        self.backend().map(|backend| backend.tallies.metrics()).unwrap_or_default()
    }
}
