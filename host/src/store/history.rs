//! Stores what each step did. One row holds a whole write for neighbouring keys, so that history
//! costs a bulk write little and a record's trace is still one index look-up.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize, Serializer};

use super::Session;
use super::sql::{Json, Scalar};
use crate::quota::micros;
use crate::record::{Kind, Value};
use crate::text::{Name, clip};
use crate::trigger::{Chunk, Effect, Ending, Step};
use crate::{Callout, Event, LogLine, Quota, Result};

/// The most bytes of a value, or of an effect's description, that history keeps.
const LONGEST_VALUE: usize = 200;

/// How many notes about a whole call are repeated in every one of its buckets.
const REPEATED_LINES: usize = 5;

/// Integer keys that differ only in this many of their lowest bits share a bucket.
pub(super) const BUCKET_BITS: u32 = 8;

/// A row is a position in `keys`. `V` is a borrowed value on the way in, and JSON on the way out.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry<V> {
    pub(super) event: Event,
    pub(super) depth: usize,
    pub(super) cause: Option<Name>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) keys: Vec<V>,
    pub(super) steps: Vec<StoredStep<V>>,
}

#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "V: Deserialize<'de>"))]
pub(super) struct StoredStep<V> {
    pub(super) process: Name,
    pub(super) event: Event,
    pub(super) component: Option<Name>,
    /// Each ending with its rows, as ranges.
    pub(super) endings: Vec<(Ending, Ranges)>,
    /// By field.
    #[serde(default = "BTreeMap::new", skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) changes: BTreeMap<Name, Changes<V>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) calls: Vec<StoredCall>,
    /// Each quota with its use and its limit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) usage: Vec<(Quota, u64, u64)>,
}

/// The rows in which one field changed, with a value before and after for each.
#[derive(Serialize, Deserialize)]
pub(super) struct Changes<V> {
    rows: Ranges,
    old: Vec<V>,
    new: Vec<V>,
}

impl<V> Changes<V> {
    pub(super) fn of_row(&self, row: usize) -> impl Iterator<Item = (&V, &V)> {
        let rows = self.rows.0.iter().flat_map(|(start, end)| *start..*end);
        rows.zip(self.old.iter().zip(&self.new)).filter(move |it| it.0 == row).map(|it| it.1)
    }
}

/// Whatever is paired with no row belongs to all of the call's rows.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct StoredCall {
    pub(super) rows: Ranges,
    pub(super) micros: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) log: Vec<(Option<usize>, LogLine)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) callouts: Vec<(Option<usize>, Callout)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) effects: Vec<(Option<usize>, String)>,
}

/// Half-open ranges of rows.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Ranges(Vec<(usize, usize)>);

impl Ranges {
    fn push(&mut self, row: usize) {
        match self.0.last_mut() {
            Some((_, end)) if *end == row => *end += 1,
            _ => self.0.push((row, row + 1)),
        }
    }

    pub(super) fn contains(&self, row: usize) -> bool {
        self.0.iter().any(|(start, end)| (*start..*end).contains(&row))
    }
}

/// A value that is cut short if it is long, unless it is a key.
pub(super) struct Brief<'a>(&'a Value, usize);

impl Serialize for Brief<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            value if value.size() <= self.1 => value.serialize(serializer),
            Value::Text(text) => clip(text, self.1).serialize(serializer),
            value => clip(&value.to_string(), self.1).serialize(serializer),
        }
    }
}

pub(super) fn bucket(key: &Value) -> i64 {
    // FNV-1a, which unlike the standard hasher is the same in every release.
    let hash = |text: &str| {
        text.bytes().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
        })
    };
    key.as_i64().map_or_else(|| hash(&key.to_name()) as i64, |integer| integer >> BUCKET_BITS)
}

/// History that is yet to be stored. A bulk write stores many chunks' with one statement.
#[derive(Default)]
pub(crate) struct History {
    rows: Vec<[Value; 5]>,
    bytes: usize,
}

impl History {
    pub(crate) fn add(&mut self, chunk: &Chunk, job: Option<i64>) {
        for (bucket, entry) in entries(chunk) {
            let entry = Json(entry).to_value();
            self.bytes += entry.size();
            self.rows.push([
                chunk.schema.object.clone().into(),
                bucket.into(),
                job.into(),
                chunk.started.to_value(),
                entry,
            ]);
        }
    }

    pub(crate) fn append(&mut self, mut other: Self) {
        self.rows.append(&mut other.rows);
        self.bytes += other.bytes;
    }

    pub(crate) fn is_large(&self) -> bool {
        self.bytes > 256 << 10
    }
}

/// The history of single records whose keys the database is yet to assign. Each has its record's
/// place in the statement, from 1, its time, and the members of its entry other than `keys`.
#[derive(Default)]
pub(crate) struct Unkeyed(pub(super) Vec<[Value; 3]>);

impl Unkeyed {
    /// Adds the steps of a chunk of one record, which is at `index` in the statement.
    pub(crate) fn add(&mut self, index: usize, chunk: &Chunk) {
        let entry = Entry {
            event: chunk.event,
            depth: 0,
            cause: None,
            keys: Vec::new(),
            steps: chunk
                .steps
                .iter()
                .flat_map(|it| divide(chunk, it, &[Some((0, 0))], 1))
                .collect(),
        };
        let members = Json(entry).to_value().as_str().map(|json| Value::from(&json[1..]));
        self.0.push([
            (index + 1).to_value(),
            chunk.started.to_value(),
            members.unwrap_or_default(),
        ]);
    }
}

impl Session<'_> {
    pub(crate) async fn store_history(&self, History { rows, .. }: History) -> Result<()> {
        let insert = "INSERT INTO tripline_history (object, bucket, job, at, entry) SELECT * FROM";
        let kinds = [Kind::Text, Kind::Integer, Kind::Integer, Kind::Integer, Kind::Text];
        self.with_rows(insert, kinds, &rows, "").await.map(drop)
    }
}

/// Divides a chunk's steps among the buckets of its records.
pub(super) fn entries(chunk: &Chunk) -> Vec<(i64, Entry<Brief<'_>>)> {
    let mut entries = IndexMap::new();
    // For each row, its entry and its position there.
    let mut places: Vec<Option<(usize, usize)>> = Vec::with_capacity(chunk.items.len());
    for (row, item) in chunk.items.iter().enumerate() {
        let key = item.record.key();
        if key.is_null() || chunk.steps.iter().all(|step| step.endings[row].is_none()) {
            places.push(None);
            continue;
        }
        let (depth, cause) = (item.path.depth(), item.path.cause());
        let group = (bucket(key), depth, cause);
        let index = entries
            .last()
            .filter(|(last, _)| **last == group)
            .map(|_| entries.len() - 1)
            .unwrap_or_else(|| {
                let entry = entries.entry(group);
                let index = entry.index();
                entry.or_insert_with(|| Entry {
                    event: chunk.event,
                    depth,
                    cause: cause.cloned(),
                    keys: Vec::new(),
                    steps: Vec::new(),
                });
                index
            });
        places.push(Some((index, entries[index].keys.len())));
        entries[index].keys.push(Brief(key, usize::MAX));
    }
    for step in &chunk.steps {
        let stored = divide(chunk, step, &places, entries.len());
        for (entry, step) in
            entries.values_mut().zip(stored).filter(|(_, step)| !step.endings.is_empty())
        {
            entry.steps.push(step);
        }
    }
    entries.into_iter().map(|((bucket, ..), entry)| (bucket, entry)).collect()
}

fn divide<'a>(
    chunk: &Chunk,
    step: &'a Step,
    places: &[Option<(usize, usize)>],
    entries: usize,
) -> Vec<StoredStep<Brief<'a>>> {
    let blank = |_| StoredStep {
        process: step.process.name.clone(),
        event: step.event,
        component: step
            .process
            .component()
            .filter(|_| !step.calls.is_empty())
            .map(|component| component.hash[..16].into()),
        endings: Vec::new(),
        changes: BTreeMap::new(),
        calls: Vec::new(),
        usage: step.usage.iter().map(|usage| (usage.quota, usage.used, usage.limit)).collect(),
    };
    let mut stored: Vec<_> = (0..entries).map(blank).collect();
    for (ending, (entry, row)) in step
        .endings
        .iter()
        .zip(places)
        .filter_map(|(ending, place)| Some((ending.as_ref()?, (*place)?)))
    {
        let endings = &mut stored[entry].endings;
        let index = endings.iter().position(|(known, _)| known == ending).unwrap_or_else(|| {
            endings.push((ending.clone(), Ranges::default()));
            endings.len() - 1
        });
        endings[index].1.push(row);
    }
    let entry_of = |row: &usize| places[*row].map(|(entry, _)| entry);
    for column in step.changes.columns() {
        let mut cells = column.old.iter().zip(&column.new);
        for rows in column.rows.chunk_by(|a, b| entry_of(a) == entry_of(b)) {
            let cells = cells.by_ref().take(rows.len());
            let Some(entry) = entry_of(&rows[0]) else {
                cells.for_each(drop);
                continue;
            };
            let field = chunk.schema.fields[column.field].name.clone();
            let changes = stored[entry].changes.entry(field).or_insert_with(|| Changes {
                rows: Ranges::default(),
                old: Vec::with_capacity(rows.len()),
                new: Vec::with_capacity(rows.len()),
            });
            for ((old, new), (_, row)) in cells.zip(rows.iter().filter_map(|row| places[*row])) {
                changes.rows.push(row);
                changes.old.push(Brief(old, LONGEST_VALUE));
                changes.new.push(Brief(new, LONGEST_VALUE));
            }
        }
    }
    for call in &step.calls {
        let mut parts: BTreeMap<usize, StoredCall> = BTreeMap::new();
        for (entry, row) in call.rows.iter().filter_map(|row| places[*row]) {
            parts
                .entry(entry)
                .or_insert_with(|| StoredCall {
                    micros: micros(call.time),
                    ..StoredCall::default()
                })
                .rows
                .push(row);
        }
        let stands = |row: &Option<usize>| {
            row.map_or_else(
                || call.rows.iter().any(|row| step.succeeded(*row)),
                |row| step.succeeded(row),
            )
        };
        let effects = call
            .effects
            .iter()
            .filter(|(row, _)| stands(row))
            .map(|(row, effect)| (*row, describe(effect)));
        distribute(&mut parts, places, call.log.iter().cloned(), |part| &mut part.log);
        distribute(&mut parts, places, call.callouts.iter().cloned(), |part| &mut part.callouts);
        distribute(&mut parts, places, effects, |part| &mut part.effects);
        parts.into_iter().for_each(|(entry, part)| stored[entry].calls.push(part));
    }
    stored
}

fn describe(effect: &Effect) -> String {
    crate::text::printable(&effect.to_string(), LONGEST_VALUE)
}

/// Files each note under its row's entry. One that has no row goes to the first two entries,
/// which hold a chunk of neighbouring keys, and the first few of those to every entry.
fn distribute<T: Clone>(
    parts: &mut BTreeMap<usize, StoredCall>,
    places: &[Option<(usize, usize)>],
    notes: impl Iterator<Item = (Option<usize>, T)>,
    list: impl Fn(&mut StoredCall) -> &mut Vec<(Option<usize>, T)>,
) {
    let mut shared = 0;
    for (row, note) in notes {
        if let Some(row) = row {
            if let Some((part, row)) =
                places[row].and_then(|(entry, row)| Some((parts.get_mut(&entry)?, row)))
            {
                list(part).push((Some(row), note));
            }
            continue;
        }
        shared += 1;
        let reach = if shared <= REPEATED_LINES { usize::MAX } else { 2 };
        parts.values_mut().take(reach).for_each(|part| list(part).push((None, note.clone())));
    }
}
