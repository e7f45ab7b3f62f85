//! One write of one chunk: before-processes, validation, the statement, after-processes, queueing.

use futures_util::future::BoxFuture;

use super::inline::step_error;
use super::{Chunk, Event, Item, Operation, Path, Run};
use crate::plan::Object;
use crate::quota::Quota;
use crate::record::Record;
use crate::{Error, Failure, RecordError, Result};

/// Where the records of a write are to be found once it is done.
pub(crate) enum Written {
    /// No process was interested, so the journal has no use for them.
    Plain(Vec<Item>),
    /// In the journal's chunk at this position.
    Journalled(usize),
}

impl Written {
    pub(crate) fn into_items(self, journal: &mut super::Journal) -> Vec<Item> {
        match self {
            Self::Plain(items) => items,
            Self::Journalled(position) => std::mem::take(&mut journal.chunks[position].items),
        }
    }
}

impl Run<'_> {
    pub(crate) fn items<'w>(&'w self, written: &'w Written) -> &'w [Item] {
        match written {
            Written::Plain(items) => items,
            Written::Journalled(index) => &self.journal.chunks[*index].items,
        }
    }

    /// Writes records, no two of which have the same key. An item of an update may bring its old
    /// record, if that was read under the lock. A rejection's index is a position in `items`.
    pub(crate) fn write<'w>(
        &'w mut self,
        operation: Operation,
        object: &'w Object,
        items: Vec<Item>,
    ) -> BoxFuture<'w, Result<Written>> {
        Box::pin(async move {
            let chunk = self.prepare(operation, object, items).await?;
            self.finish(operation, object, chunk).await
        })
    }

    /// The part of a write up to its statement.
    pub(crate) async fn prepare(
        &mut self,
        operation: Operation,
        object: &Object,
        items: Vec<Item>,
    ) -> Result<Chunk> {
        let (schema, after) = (&object.schema, operation.after());
        let mut chunk = Chunk::new(schema, after, items);
        let paths = chunk.items.iter().map(|item| &item.path);
        if object.watches(operation)
            && let Some(deepest) = paths.max_by_key(|path| path.depth())
        {
            self.check_depth(&chunk, deepest)?;
        }
        match operation {
            Operation::Insert => {
                chunk.items.iter_mut().for_each(|item| schema.apply_defaults(&mut item.record))
            }
            Operation::Update | Operation::Upsert | Operation::Delete => {
                self.read_stored(&mut chunk).await?
            }
            Operation::Undelete => {
                self.tables()?.undelete(schema, &chunk.items).await?;
                self.read_stored(&mut chunk).await?;
            }
        }
        if let Some(before) = after.before() {
            self.run_inline(object, before, &mut chunk).await?;
        }
        Ok(chunk)
    }

    /// The rest of a write.
    async fn finish(
        &mut self,
        operation: Operation,
        object: &Object,
        mut chunk: Chunk,
    ) -> Result<Written> {
        let (tables, schema) = (self.tables()?, &object.schema);
        match operation {
            Operation::Insert => tables.insert(schema, validate(&mut chunk)?).await?,
            Operation::Update | Operation::Upsert => {
                tables.update(schema, validate(&mut chunk)?).await?
            }
            Operation::Delete => tables.delete(schema, &chunk.items).await?,
            Operation::Undelete => {}
        }
        if !object.watches(operation) {
            return Ok(Written::Plain(chunk.items));
        }
        let earlier = self.journal.queued.len();
        self.run_inline(object, operation.after(), &mut chunk).await?;
        let nested = self.journal.queued.len() - earlier;
        let written = self.queue(object, chunk);
        // This event happened before those of the writes that its processes made.
        self.journal.queued[earlier..].rotate_left(nested);
        Ok(written)
    }

    /// An async hop counts too, so a loop through jobs ends at the same depth.
    pub(super) fn check_depth(&self, chunk: &Chunk, path: &Path) -> Result<()> {
        let none = Default::default();
        let cause = path.cause().and_then(|name| self.scope.plan.processes.get(name));
        let meter =
            cause.map_or(self.scope.budget.meter("", &none), |cause| self.scope.meter(cause));
        meter.charge(Quota::Depth, path.depth() as u64).map_err(|overrun| {
            let message =
                format!("processes keep triggering each other ({}): {overrun}", path.cycle());
            let process = path.cause().map(ToString::to_string).unwrap_or_default();
            step_error(process, chunk, &[], Failure { message, ..overrun })
        })
    }

    async fn read_stored(&self, chunk: &mut Chunk) -> Result<()> {
        let keys: Vec<_> = chunk
            .items
            .iter()
            .filter(|item| item.old.is_none())
            .map(|item| item.record.key())
            .collect();
        let mut stored = self.tables()?.lock(&chunk.schema, None, &keys).await?.into_iter();
        let mut errors = Vec::new();
        for (index, item) in chunk.items.iter_mut().enumerate() {
            match item.old.take().or_else(|| stored.next().flatten()) {
                Some(old) if chunk.event == Event::AfterUpdate => {
                    item.record.fill_from(&old);
                    item.old = Some(old);
                }
                Some(record) => item.record = record,
                None => errors.push(RecordError { index, ..missing(&item.record) }),
            }
        }
        rejected(errors)
    }
}

fn missing(record: &Record) -> RecordError {
    let schema = record.schema();
    match record.key() {
        key if key.is_null() => RecordError::in_field(
            schema.key().name(),
            "a value is required, to tell which record is meant",
        ),
        key => RecordError::in_field(
            schema.key().name(),
            format!("there is no {} {key}", schema.object),
        ),
    }
}

pub(crate) fn rejected(errors: Vec<RecordError>) -> Result<()> {
    if errors.is_empty() { Ok(()) } else { Err(Error::Rejected(errors)) }
}

pub(crate) fn validate(chunk: &mut Chunk) -> Result<&mut [Item]> {
    let mut errors = Vec::new();
    for (index, item) in chunk.items.iter().enumerate() {
        if let Err(error) = chunk.schema.validate(&item.record, item.old.as_ref()) {
            errors.push(RecordError { index, ..error });
        }
    }
    rejected(errors)?;
    Ok(&mut chunk.items)
}
