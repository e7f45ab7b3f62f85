//! Whether a process runs for a record and, if not, why.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Chunk, Ending, Event, Item, Run, Status, Step};
use crate::plan::Process;
use crate::text::quoted;

impl Run<'_> {
    /// A step of `process` over `rows` that has skipped those that its settings leave out of this
    /// write, and the rows that remain.
    pub(super) fn select(&self, process: &Arc<Process>, chunk: &Chunk) -> (Step, Vec<usize>) {
        let mut step = Step::new(process, chunk);
        if process.writes_back() {
            return self.select_write_back(step, chunk);
        }
        let refusal = self
            .switched_off(process, chunk.event)
            .or_else(|| process.rules.availability.refusal(self.scope.actor));
        if let Some(reason) = refusal {
            step.endings.fill(Some(Ending::Skipped(reason.into())));
            return (step, Vec::new());
        }
        let (mut unchanged, mut looping) = (None, None);
        let mut due = Vec::with_capacity(chunk.items.len());
        for (row, item) in chunk.items.iter().enumerate() {
            let reason: &Arc<str> = if is_unchanged(process, item) {
                unchanged.get_or_insert_with(|| {
                    let names = process
                        .rules
                        .when_changed
                        .iter()
                        .map(|position| chunk.schema.fields[*position].name());
                    format!("none of its `when_changed` fields changed ({})", quoted(names)).into()
                })
            } else if is_looping(process, chunk.event, item) {
                looping.get_or_insert_with(|| {
                    format!(
                        "it led to this write, and its `loop_limit` is {}",
                        process.rules.loop_limit
                    )
                    .into()
                })
            } else {
                due.push(row);
                continue;
            };
            step.endings[row] = Some(Ending::Skipped(reason.clone()));
        }
        (step, due)
    }

    /// No switch, rule or limit applies, since the org would never learn of the change.
    fn select_write_back(&self, mut step: Step, chunk: &Chunk) -> (Step, Vec<usize>) {
        let process = step.process.clone();
        let changes = chunk.steps.iter().flat_map(|step| step.changes.iter());
        let changes = changes.filter(|change| process.rules.when_changed.contains(&change.field));
        let altered: HashSet<_> = changes.map(|change| change.row).collect();
        let polled = Ending::Skipped("the values came from Salesforce".into());
        let unchanged = Ending::Skipped("no `write_back` field changed".into());
        for (row, item) in chunk.items.iter().enumerate() {
            // A record may have been deleted before its changes were sent.
            let is_polled =
                self.is_polled && item.path.is_empty() && chunk.event != Event::AfterUndelete;
            step.endings[row] = match is_polled {
                true => (!altered.contains(&row)).then(|| polled.clone()),
                false => is_unchanged(&process, item).then(|| unchanged.clone()),
            };
        }
        let due = chunk.rows().filter(|row| step.endings[*row].is_none()).collect();
        (step, due)
    }

    /// Why a process does not run at all just now, if it does not.
    pub(super) fn switched_off(&self, process: &Process, event: Event) -> Option<String> {
        if !event.is_trigger() || process.writes_back() {
            None
        } else if self.scope.plan.settings().triggers.skip_all {
            Some("`skip_all` is set".to_owned())
        } else if !process.rules.active {
            Some("`active` is false".to_owned())
        } else {
            self.bypasses
                .iter()
                .find(|bypass| bypass.covers(process, event))
                .map(|bypass| format!("{bypass} is bypassed"))
        }
    }
}

#[inline(always)]
fn is_unchanged(process: &Process, item: &Item) -> bool {
    let watched = &process.rules.when_changed;
    item.old.as_ref().is_some_and(|old| {
        !watched.is_empty()
            && watched.iter().all(|field| old.cell(*field) == item.record.cell(*field))
    })
}

/// Before-processes are exempt, so that a validation always runs.
#[inline]
fn is_looping(process: &Process, event: Event, item: &Item) -> bool {
    !event.is_before()
        && !item.path.is_empty()
        && item.path.appearances(&process.name, &item.record.key_text())
            >= process.rules.loop_limit as usize
}

/// Skips the rows for which a dependency of the step's process does not hold.
pub(super) fn check_dependencies(step: &mut Step, chunk: &Chunk, rows: &mut Vec<usize>) {
    for (name, on_success) in &step.process.rules.dependencies {
        let (wanted, key) =
            if *on_success { (Status::Succeeded, "success") } else { (Status::Failed, "failure") };
        rows.retain(|row| {
            let outcome = match chunk.earlier(name, *row) {
                Some(earlier) if earlier.status == wanted => return true,
                Some(earlier) => earlier.to_string(),
                None => "did not run".to_owned(),
            };
            step.endings[*row] = Some(Ending::Skipped(
                format!("it depends on the {key} of `{name}`, which {outcome}").into(),
            ));
            false
        });
    }
}

/// Completes a sentence that begins with the process's name.
impl std::fmt::Display for super::Earlier {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let reason = crate::text::clip(self.reason.as_deref().unwrap_or_default(), 500);
        match self.status {
            Status::Succeeded => formatter.write_str("succeeded"),
            Status::Failed => write!(formatter, "failed: {reason}"),
            Status::Skipped => write!(formatter, "was skipped: {reason}"),
        }
    }
}
