//! Finds the results of a job's step that rest on values which have since changed.

use std::collections::{HashMap, HashSet};

use super::{Chunk, Effect, Ending, Operation, Run, Step};
use crate::Result;
use crate::record::Record;
use crate::text::Name;

/// What a step's result means for one of the records that it was given.
#[derive(Clone)]
enum Stake {
    /// It changes or deletes the record, perhaps by an effect of another row.
    Written { by: Vec<usize> },
    /// It leaves the fields that it may write as it saw them, which is a result too.
    Kept,
}

/// By row.
fn stakes(chunk: &Chunk, step: &Step) -> Vec<Option<Stake>> {
    let mut stakes = vec![None; chunk.items.len()];
    let stored = chunk
        .rows()
        .filter(|row| !chunk.event.is_delete() && !chunk.items[*row].record.key().is_null());
    if step.process.needs.written.contains(&true) {
        let handled = stored.clone().filter(|row| step.endings[*row] == Some(Ending::Succeeded));
        handled.for_each(|row| stakes[row] = Some(Stake::Kept));
    }
    for change in step.changes.iter() {
        stakes[change.row] = Some(Stake::Written { by: Vec::new() });
    }
    let mut rows_by_key: Option<HashMap<Name, usize>> = None;
    for ((call, _), causes, effect) in step.standing_effects() {
        let Effect::Write { operation: Operation::Update | Operation::Delete, record, .. } = effect
        else {
            continue;
        };
        if record.schema().object != chunk.schema.object {
            continue;
        }
        let rows = rows_by_key.get_or_insert_with(|| {
            stored.clone().map(|row| (chunk.items[row].record.key_text(), row)).collect()
        });
        let seen = |row: &&usize| step.calls[call].rows.binary_search(row).is_ok();
        let Some(&row) = rows.get(&record.key_text()).filter(seen) else { continue };
        // An effect of the whole call goes with any of its rows.
        let cause = causes.first().filter(|cause| causes.len() == 1 && **cause != row);
        match &mut stakes[row] {
            Some(Stake::Written { by }) => by.extend(cause),
            stake => *stake = Some(Stake::Written { by: cause.into_iter().copied().collect() }),
        }
    }
    stakes
}

/// The key and the step's fields of each of `rows`, which ascend, as the step was given them.
fn as_seen(chunk: &Chunk, index: usize, rows: &[usize]) -> Vec<Record> {
    let fields = &chunk.steps[index].process.needs.fields;
    let copy = |row: &usize| {
        let record = &chunk.items[*row].record;
        let mut copy = record.only_key();
        fields.iter().for_each(|field| _ = copy.put(*field, record.cell(*field).clone()));
        copy
    };
    let mut seen: Vec<_> = rows.iter().map(copy).collect();
    // The records hold this step's changes and later ones', so read back through those.
    for change in chunk.steps[index..].iter().rev().flat_map(|step| step.changes.iter().rev()) {
        if let Ok(position) = rows.binary_search(&change.row)
            && seen[position].has(change.field)
        {
            seen[position].put(change.field, change.old.clone());
        }
    }
    seen
}

impl Run<'_> {
    /// Commits one step of a job: withdraws what is stale, and applies what holds of the rest.
    pub(crate) async fn settle(&mut self, chunk: &mut Chunk, index: usize) -> Result<()> {
        let step = &chunk.steps[index];
        if !step.has_effects() && !step.process.needs.written.contains(&true) {
            return Ok(());
        }
        let later = Ending::Deferred(None);
        let (stored, mut endings) = self.check_own_records(chunk, index).await?;
        endings.extend(self.check_queried_records(&chunk.steps[index]).await?);
        for (row, ending) in endings {
            chunk.withdraw(index, row, Some(ending), Some(&later));
        }
        if chunk.steps[index].has_effects() {
            self.apply_what_holds(chunk, index, Some(&later), stored).await?;
        }
        Ok(())
    }

    /// Returns, by row, the records at stake as they are stored, and the rows that cannot stand.
    async fn check_own_records(
        &self,
        chunk: &Chunk,
        index: usize,
    ) -> Result<(Vec<Option<Record>>, Vec<(usize, Ending)>)> {
        let step = &chunk.steps[index];
        let stakes = stakes(chunk, step);
        let rows: Vec<_> = chunk.rows().filter(|row| stakes[*row].is_some()).collect();
        let (seen, fields) = (as_seen(chunk, index, &rows), &step.process.needs.fields);
        // With no process to see the update, the other fields are of no use to it.
        let (tables, object) = (self.tables()?, self.scope.plan.object(&chunk.schema.object)?);
        let positions = (!object.watches(Operation::Update)).then_some(&fields[..]);
        let (mut stored, mut endings) = (vec![None; chunk.items.len()], Vec::new());
        if positions.is_some() && tables.holds_unchanged(fields, &seen).await? {
            rows.iter().zip(seen).for_each(|(row, record)| stored[*row] = Some(record));
            return Ok((stored, endings));
        }
        let keys: Vec<_> = seen.iter().map(Record::key).collect();
        let current = tables.lock(&chunk.schema, positions, &keys).await?;
        rows.iter().zip(current).for_each(|(row, record)| stored[*row] = record);

        for (&row, seen) in rows.iter().zip(&seen) {
            let differs = |current: &Record, field: usize| seen.cell(field) != current.cell(field);
            let (is_stale, others) = match (&stakes[row], &stored[row]) {
                (None, _) | (Some(Stake::Kept), None) => continue,
                (Some(Stake::Written { .. }), None) => {
                    let reason = "the record was deleted while the step ran";
                    endings.push((row, Ending::Skipped(reason.into())));
                    continue;
                }
                (Some(Stake::Written { by }), Some(current)) => {
                    (fields.iter().any(|field| differs(current, *field)), &by[..])
                }
                (Some(Stake::Kept), Some(current)) => {
                    let mut fields = fields.iter().zip(&step.process.needs.written);
                    (fields.any(|(field, written)| *written && differs(current, *field)), &[][..])
                }
            };
            if is_stale {
                let rows = others.iter().chain([&row]).filter(|row| step.succeeded(**row));
                endings.extend(rows.map(|row| (*row, Ending::Stale { rival: false })));
            }
        }
        Ok((stored, endings))
    }

    /// The rows that write a record which they queried, and which is no longer as they saw it.
    async fn check_queried_records(&self, step: &Step) -> Result<Vec<(usize, Ending)>> {
        let identify = |record: &Record| (record.schema().object.clone(), record.key_text());
        let mut sights: HashMap<(usize, (Name, Name)), Vec<&Record>> = HashMap::new();
        for (index, call) in step.calls.iter().enumerate() {
            call.seen.iter().for_each(|record| {
                sights.entry((index, identify(record))).or_default().push(record)
            });
        }
        let writes: Vec<_> = (step.standing_effects())
            .filter_map(|((call, _), rows, effect)| match effect {
                Effect::Write {
                    operation: Operation::Update | Operation::Delete, record, ..
                } => Some((call, rows, record, sights.get(&(call, identify(record)))?)),
                _ => None,
            })
            .collect();

        let mut stored = HashMap::new();
        for object in writes
            .iter()
            .map(|(_, _, record, _)| &record.schema().object)
            .collect::<std::collections::BTreeSet<_>>()
        {
            let records = writes
                .iter()
                .map(|(_, _, record, _)| record)
                .filter(|record| record.schema().object == object);
            let keys: Vec<_> = records.map(|record| record.key()).collect();
            let current =
                self.tables()?.lock(&self.scope.plan.object(object)?.schema, None, &keys).await?;
            stored.extend(current.into_iter().flatten().map(|record| (identify(&record), record)));
        }

        let (mut endings, mut writers, mut stale_calls) =
            (Vec::new(), HashMap::new(), HashSet::new());
        for (call, rows, record, sights) in writes {
            let unchanged = |current: &Record| {
                sights
                    .iter()
                    .flat_map(|seen| seen.present())
                    .all(|(field, value)| current.cell(field) == value)
            };
            let is_current = stored.get(&identify(record)).is_some_and(unchanged);
            // Calls of one step do not see each other's effects, so only the first may write a record.
            let rival = is_current
                && !stale_calls.contains(&call)
                && *writers.entry(identify(record)).or_insert(call) != call;
            if !is_current || rival {
                stale_calls.insert(call);
                endings.extend(
                    rows.iter()
                        .filter(|row| step.succeeded(**row))
                        .map(|row| (*row, Ending::Stale { rival })),
                );
            }
        }
        Ok(endings)
    }
}
