//! Records on their way through processes, and what each step made of them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::changes::Changes;
use super::{Callout, Effect, Event, Path};
use crate::plan::Process;
use crate::record::{Record, Schema};
use crate::text::Name;
use crate::{Failure, LogLine, QuotaUse};

/// Records of one object and the steps that have run over them. A record's index is its row.
pub(crate) struct Chunk {
    pub(crate) schema: Arc<Schema>,
    /// The event that the next step handles.
    pub(crate) event: Event,
    pub(crate) items: Vec<Item>,
    pub(crate) steps: Vec<Step>,
    pub(crate) started: jiff::Timestamp,
}

pub(crate) struct Item {
    pub(crate) record: Record,
    /// The record before an update.
    pub(crate) old: Option<Record>,
    pub(crate) path: Path,
    pub(crate) carried: Option<Box<Carried>>,
}

/// What a record brings into a job from earlier transactions.
#[derive(Default)]
pub(crate) struct Carried {
    /// Tells this event from any other, for idempotency keys.
    pub(crate) event_id: Name,
    pub(crate) earlier: BTreeMap<Name, Earlier>,
    /// An action's input or a batch's own item.
    pub(crate) input: Option<String>,
}

/// What a process did for a record, as later ones may read it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Earlier {
    pub(crate) status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) data: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    Succeeded,
    Failed,
    Skipped,
}

/// How a step ended for one record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ending {
    Succeeded,
    /// The handler left the record alone, which is a success.
    Passed(Arc<str>),
    Skipped(Arc<str>),
    Failed(Arc<Failure>),
    /// A later transaction takes the record up, no sooner than this time.
    Deferred(Option<Arc<jiff::Timestamp>>),
    /// The step saw values that changed before it could commit. `rival` tells that another record
    /// of the same job changed them, or took the budget that its writes needed.
    Stale {
        rival: bool,
    },
}

impl Ending {
    pub(crate) fn failed(failure: impl Into<Failure>) -> Self {
        Self::Failed(Arc::new(failure.into()))
    }

    /// Whether the process is done with the record.
    pub(crate) fn is_final(&self) -> bool {
        match self {
            Self::Succeeded | Self::Passed(_) | Self::Skipped(_) => true,
            Self::Failed(failure) => !failure.retryable,
            Self::Deferred(_) | Self::Stale { .. } => false,
        }
    }

    pub(crate) fn is_success(&self) -> bool {
        matches!(self, Self::Succeeded | Self::Passed(_))
    }
}

/// One process run over some of a chunk's records.
pub(crate) struct Step {
    pub(crate) process: Arc<Process>,
    pub(crate) event: Event,
    /// By row; `None` for the records that the step was not about.
    pub(crate) endings: Vec<Option<Ending>>,
    /// Already made in the chunk's records.
    pub(crate) changes: Changes,
    pub(crate) data: BTreeMap<usize, Arc<str>>,
    pub(crate) calls: Vec<Call>,
    /// The transaction's quotas when the step ended.
    pub(crate) usage: Vec<QuotaUse>,
}

/// One call of a step. Whatever is paired with no row belongs to all of the call's rows.
#[derive(Default)]
pub(crate) struct Call {
    pub(crate) rows: Vec<usize>,
    pub(crate) effects: Vec<(Option<usize>, Effect)>,
    /// What its queries returned, if a job must check that for staleness.
    pub(crate) seen: Vec<Record>,
    pub(crate) log: Vec<(Option<usize>, LogLine)>,
    pub(crate) callouts: Vec<(Option<usize>, Callout)>,
    pub(crate) time: Duration,
    /// Set if the call failed as a whole.
    pub(crate) failure: Option<Arc<Failure>>,
}

impl Item {
    pub(crate) fn new(record: Record, path: Path) -> Self {
        Self { record, old: None, path, carried: None }
    }
}

impl Call {
    /// Whether it has effects that cannot be told apart by record.
    pub(super) fn is_indivisible(&self) -> bool {
        self.effects.iter().any(|(row, effect)| row.is_none() && !matches!(effect, Effect::Data(_)))
    }
}

impl Step {
    pub(super) fn new(process: &Arc<Process>, chunk: &Chunk) -> Self {
        Self {
            process: process.clone(),
            event: chunk.event,
            endings: vec![None; chunk.items.len()],
            changes: Changes::default(),
            data: BTreeMap::new(),
            calls: Vec::new(),
            usage: Vec::new(),
        }
    }

    pub(crate) fn succeeded(&self, row: usize) -> bool {
        self.endings[row].as_ref().is_some_and(Ending::is_success)
    }

    pub(crate) fn successes(&self) -> impl Iterator<Item = usize> {
        (0..self.endings.len()).filter(|row| self.succeeded(*row))
    }

    /// The effects that stand, each with the rows that caused it.
    pub(crate) fn standing_effects(&self) -> impl Iterator<Item = (EffectId, &[usize], &Effect)> {
        self.calls.iter().enumerate().flat_map(move |(call_index, call)| {
            call.effects.iter().enumerate().filter_map(move |(index, (row, effect))| {
                let rows = if row.is_some() { row.as_slice() } else { &call.rows };
                rows.iter().any(|row| self.succeeded(*row)).then_some((
                    (call_index, index),
                    rows,
                    effect,
                ))
            })
        })
    }

    /// The step's last word on a record; `None` if it has none yet.
    pub(crate) fn verdict(&self, row: usize) -> Option<Earlier> {
        let (status, reason) = match self.endings[row].as_ref()? {
            Ending::Succeeded | Ending::Passed(_) => (Status::Succeeded, None),
            Ending::Skipped(reason) => (Status::Skipped, Some(reason.to_string())),
            Ending::Failed(failure) if !failure.retryable => {
                (Status::Failed, Some(failure.to_string()))
            }
            _ => return None,
        };
        Some(Earlier { status, data: self.data.get(&row).map(ToString::to_string), reason })
    }
}

/// A call's position in its step, and an effect's position in the call.
pub(crate) type EffectId = (usize, usize);

impl Chunk {
    pub(crate) fn new(schema: &Arc<Schema>, event: Event, items: Vec<Item>) -> Self {
        Self {
            schema: schema.clone(),
            event,
            items,
            steps: Vec::new(),
            started: jiff::Timestamp::now(),
        }
    }

    pub(crate) fn rows(&self) -> std::ops::Range<usize> {
        0..self.items.len()
    }

    /// Whether `process` has run or been skipped for a record, on the current event.
    pub(crate) fn has_step(&self, process: &str, row: usize) -> bool {
        self.steps.iter().any(|step| {
            step.event == self.event && step.process.name == process && step.endings[row].is_some()
        })
    }

    /// What `process` did for a record, in this transaction or an earlier one.
    pub(crate) fn earlier(&self, process: &str, row: usize) -> Option<Earlier> {
        let mut steps = self.steps.iter().rev().filter(|step| step.process.name == process);
        steps
            .find_map(|step| step.verdict(row))
            .or_else(|| self.items[row].carried.as_ref()?.earlier.get(process).cloned())
    }

    /// Takes back every step, and returns the records as they came.
    pub(crate) fn rewind(&mut self) {
        self.steps.drain(..).rev().for_each(|step| step.changes.undo(&mut self.items));
    }

    /// Takes back what a step, and every later one, did for a record. If its call cannot be divided,
    /// the other records of that call are taken back too, and end as `companions`.
    pub(crate) fn withdraw(
        &mut self,
        index: usize,
        row: usize,
        ending: Option<Ending>,
        companions: Option<&Ending>,
    ) {
        for later in (index + 1..self.steps.len()).rev() {
            if self.steps[later].endings[row].is_some() {
                self.withdraw(later, row, None, Some(&Ending::Deferred(None)));
            }
        }
        let step = &mut self.steps[index];
        let had_effects = step.succeeded(row);
        step.changes.undo_row(row, &mut self.items);
        step.data.remove(&row);
        step.endings[row] = ending;
        let call = step
            .calls
            .iter()
            .find(|call| had_effects && call.rows.contains(&row) && call.is_indivisible());
        let others: Vec<_> = call
            .iter()
            .flat_map(|call| &call.rows)
            .copied()
            .filter(|other| step.succeeded(*other))
            .collect();
        // Ending them all first keeps each from looking for companions in turn.
        others.iter().for_each(|other| step.endings[*other] = companions.cloned());
        others
            .into_iter()
            .for_each(|other| self.withdraw(index, other, companions.cloned(), companions));
    }
}
