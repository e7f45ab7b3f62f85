//! The tasks table: each record's part in async work, and the order among those parts.

use jiff::Timestamp;

use super::row::Row;
use super::session::with_rows;
use super::sql::{In, Sql};
use super::{JobFilter, Session};
use crate::Result;
use crate::text::{Name, named_enum};

named_enum! {
    /// Where a task stands.
    pub(crate) enum TaskState as "state" {
        /// In no job, until what it follows has finished.
        Waiting = "waiting",
        /// In a job.
        Queued = "queued",
        /// Done, with no failure.
        Done = "done",
        /// An action that was left out because an earlier one did not succeed.
        Skipped = "skipped",
        /// Done, with a failure.
        Failed = "failed",
        /// Cancelled.
        Cancelled = "cancelled",
    }
}

pub(crate) struct NewTask {
    pub(crate) job: Option<i64>,
    pub(crate) object: Name,
    pub(crate) record: Name,
    pub(crate) lane: Name,
    pub(crate) process: Name,
    pub(crate) event: i64,
    pub(crate) linked: bool,
    /// The processes of its event that it follows, with a comma before and after each.
    pub(crate) waits_for: Name,
    pub(crate) flow: Option<i64>,
    pub(crate) stage: usize,
    /// What the tasks of one job must have in common.
    pub(crate) setup: std::sync::Arc<str>,
    pub(crate) input: String,
}

pub(crate) struct Task {
    pub(crate) id: i64,
    pub(crate) job: Option<i64>,
    pub(crate) state: TaskState,
    pub(crate) record: Name,
    pub(crate) process: Name,
    pub(crate) event: i64,
    pub(crate) linked: bool,
    pub(crate) waits_for: Name,
    pub(crate) stage: usize,
    pub(crate) setup: Name,
    pub(crate) input: Name,
    pub(crate) progress: Option<Name>,
    /// Whether something that it follows has not finished.
    pub(crate) blocked: bool,
}

pub(crate) struct TaskUpdate {
    pub(crate) id: i64,
    pub(crate) job: Option<i64>,
    pub(crate) state: TaskState,
    /// `None` keeps what is stored.
    pub(crate) progress: Option<String>,
}

pub(crate) struct WaitingTask {
    pub(crate) id: i64,
    pub(crate) flow: Option<i64>,
    pub(crate) setup: Name,
}

/// Which waiting tasks to look at.
pub(crate) enum Releasable<'a> {
    All,
    Records(&'a str, &'a [Name]),
    Flow(i64),
}

const COLUMNS: &str = "t.id, t.job, t.state, t.record, t.process, t.event, t.linked, t.waits_for, t.stage, t.setup, t.input, t.progress";

/// An earlier event of the record is open in the same lane, or a task that `t` follows is. No index
/// but the lane's gives that order, so a planner that takes the table for empty picks no other.
const BLOCKED: &str = "(
    t.id > (SELECT u.id FROM tripline_task u WHERE u.object = t.object AND u.record = t.record AND u.lane = t.lane
        AND u.finished_at IS NULL ORDER BY u.finished_at, u.id LIMIT 1)
    OR (t.waits_for <> '' AND EXISTS (SELECT 1 FROM tripline_task u WHERE u.linked = 1 AND u.event = t.event AND u.finished_at IS NULL
        AND replace(t.waits_for, ',' || u.process || ',', '') <> t.waits_for)))";

/// An action of the flow has not had its first try for every record. A killed try is none.
const FLOW_IS_BUSY: &str = "EXISTS (SELECT 1 FROM tripline_job j WHERE j.flow = t.flow AND j.state = 'queued' AND (j.attempts = 0 OR j.suspect > 0))";

fn task(mut row: Row) -> Result<Task> {
    Ok(Task {
        id: row.integer(),
        job: row.maybe_integer(),
        state: row.parse()?,
        record: row.name(),
        process: row.name(),
        event: row.integer(),
        linked: row.flag(),
        waits_for: row.name(),
        stage: row.count(),
        setup: row.name(),
        input: row.name(),
        progress: row.maybe_name(),
        blocked: row.flag(),
    })
}

impl Session<'_> {
    pub(crate) async fn create_tasks(&self, tasks: &[NewTask]) -> Result<()> {
        let state = |task: &NewTask| {
            if task.job.is_some() { TaskState::Queued } else { TaskState::Waiting }
        };
        with_rows!(
            self,
            "INSERT INTO tripline_task (job, state, object, record, lane, process, event, linked, waits_for, flow, stage, setup, input) SELECT * FROM",
            for task in tasks => [
                task.job, state(task), task.object, task.record, task.lane, task.process, task.event, task.linked,
                task.waits_for, task.flow, task.stage, &*task.setup, task.input,
            ],
            ""
        )?;
        Ok(())
    }

    /// They are sorted here, since an `ORDER BY` could lead the planner to walk the whole key.
    async fn tasks(&self, sql: Sql) -> Result<Vec<Task>> {
        let mut tasks: Vec<_> =
            self.fetch(sql).await?.into_iter().map(task).collect::<Result<_>>()?;
        tasks.sort_unstable_by_key(|task| task.id);
        Ok(tasks)
    }

    pub(crate) async fn job_tasks(&self, job: i64, state: TaskState) -> Result<Vec<Task>> {
        self.tasks(sql!(self, format!("SELECT {COLUMNS}, {BLOCKED} FROM tripline_task t WHERE t.job = ? AND t.state || '' = ?"), job, state)).await
    }

    /// The finished tasks of these events.
    pub(crate) async fn finished_siblings(&self, events: &[i64]) -> Result<Vec<Task>> {
        if events.is_empty() {
            return Ok(Vec::new());
        }
        let query = format!(
            "SELECT {COLUMNS} FROM tripline_task t WHERE t.linked = 1 AND t.event ? AND t.state NOT IN ('queued', 'waiting')"
        );
        self.tasks(sql!(self, query, In(events))).await
    }

    /// A flow's tasks in a range of stages: those of `records`, or else all.
    pub(crate) async fn flow_tasks(
        &self,
        flow: i64,
        stages: std::ops::Range<usize>,
        records: &[Name],
    ) -> Result<Vec<Task>> {
        let mut sql = sql!(
            self,
            format!(
                "SELECT {COLUMNS} FROM tripline_task t WHERE t.flow = ? AND t.stage >= ? AND t.stage < ?"
            ),
            flow,
            stages.start,
            stages.end
        );
        if !records.is_empty() {
            sql.add(" AND t.record ?", &[&In(records)]);
        }
        self.tasks(sql).await
    }

    pub(crate) async fn update_tasks(&self, updates: &[TaskUpdate]) -> Result<()> {
        let finished_at =
            |state| (!matches!(state, TaskState::Waiting | TaskState::Queued)).then(Timestamp::now);
        with_rows!(
            self,
            "UPDATE tripline_task SET job = column2, state = column3, progress = coalesce(column4, progress), finished_at = column5 FROM",
            for update in updates => [update.id, update.job, update.state, update.progress, finished_at(update.state)],
            "WHERE id = column1"
        )?;
        Ok(())
    }

    pub(crate) async fn set_task_inputs(&self, inputs: &[(i64, String)]) -> Result<()> {
        with_rows!(self, "UPDATE tripline_task SET input = column2 FROM", for (id, input) in inputs => [id, input], "WHERE id = column1").map(drop)
    }

    pub(crate) async fn delete_tasks(&self, ids: &[i64]) -> Result<()> {
        if !ids.is_empty() {
            self.execute(sql!(self, "DELETE FROM tripline_task WHERE id ?", In(ids))).await?;
        }
        Ok(())
    }

    /// The waiting tasks that nothing holds back any more.
    pub(crate) async fn runnable_tasks(
        &self,
        among: Releasable<'_>,
        lock: bool,
    ) -> Result<Vec<WaitingTask>> {
        // Spelled so that only the look-up of all waiting tasks can use their index.
        let mut sql = sql!(self, "SELECT t.id, t.flow, t.setup FROM tripline_task t WHERE ");
        match among {
            Releasable::All => sql.push("t.state = 'waiting'"),
            Releasable::Records(object, records) => sql.add(
                "t.object = ? AND t.record ? AND t.state || '' = 'waiting'",
                &[&object, &In(records)],
            ),
            Releasable::Flow(flow) => sql.add("t.flow = ? AND t.state || '' = 'waiting'", &[&flow]),
        };
        sql.push(format!(" AND (t.stage = 0 OR NOT {FLOW_IS_BUSY}) AND NOT {BLOCKED}"));
        let sql = if lock { sql.locking("FOR UPDATE OF t SKIP LOCKED") } else { sql };
        self.fetch_waiting(sql).await
    }

    /// Locks the waiting tasks whose jobs, once they had any, `filter` would pick.
    pub(crate) async fn waiting_tasks_of(&self, filter: &JobFilter) -> Result<Vec<WaitingTask>> {
        let JobFilter { ids, states, batch, reason, after, before, .. } = filter;
        let names_jobs = !ids.is_empty() || [batch, after, before].iter().any(|id| id.is_some());
        if names_jobs || reason.is_some() || !states.is_empty() {
            return Ok(Vec::new());
        }
        let mut sql =
            sql!(self, "SELECT id, flow, setup FROM tripline_task WHERE state = 'waiting'");
        sql.job_filter(filter);
        self.fetch_waiting(sql.locking("FOR UPDATE")).await
    }

    async fn fetch_waiting(&self, sql: Sql) -> Result<Vec<WaitingTask>> {
        let task = |mut row: Row| WaitingTask {
            id: row.integer(),
            flow: row.maybe_integer(),
            setup: row.name(),
        };
        let mut tasks: Vec<_> = self.fetch(sql).await?.into_iter().map(task).collect();
        tasks.sort_unstable_by_key(|task| task.id);
        Ok(tasks)
    }

    /// Locks a flow against its other jobs' commits and against reruns.
    pub(crate) async fn lock_flow(&self, flow: i64) -> Result<()> {
        let query = sql!(self, "SELECT 1 FROM tripline_flow WHERE id = ?", flow);
        self.fetch(query.locking("FOR UPDATE")).await.map(drop)
    }

    /// Locks a flow, and tells whether any of its jobs is still to come.
    pub(crate) async fn flow_is_busy(&self, flow: i64) -> Result<bool> {
        self.lock_flow(flow).await?;
        let busy = self
            .fetch_one(sql!(
                self,
                format!("SELECT 1 FROM (SELECT ? AS flow) AS t WHERE {FLOW_IS_BUSY}"),
                flow
            ))
            .await?;
        Ok(busy.is_some())
    }

    /// How many tasks wait, by process.
    pub(crate) async fn waiting_tasks(&self) -> Result<Vec<(String, u64)>> {
        let query =
            "SELECT process, count(*) FROM tripline_task WHERE state = 'waiting' GROUP BY process";
        Ok(self
            .fetch(sql!(self, query))
            .await?
            .into_iter()
            .map(|mut row| (row.text(), row.count()))
            .collect())
    }
}
