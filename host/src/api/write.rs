//! One write of the app's own types, as a request to configure and await.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Serialize;

use super::{AppTransaction, Saved, Tripline, WriteOptions};
use crate::{Actor, Bypass, Error, Operation, Record, RecordError, Result, Schema, Value};

/// Makes the record at an index.
type Convert<'a> =
    Box<dyn Fn(&Arc<Schema>, usize) -> Result<Record, RecordError> + Send + Sync + 'a>;

/// A write that runs when it is awaited, and gives a [`Saved`].
///
/// It is all or none unless it is [`partial`](WriteRequest::partial). If the future is dropped,
/// nothing is kept, unless the records were already on their way to a commit.
///
/// # Errors
///
/// [`Error::Rejected`] with the records that a field, a process or the database refused,
/// [`Error::Step`] if a process failed for more than single records, and [`Error::NotFound`] for
/// an unknown object.
#[must_use = "a write does nothing until it is awaited"]
pub struct WriteRequest<'a> {
    host: &'a Tripline,
    operation: Operation,
    object: &'a str,
    count: usize,
    convert: Convert<'a>,
    options: WriteOptions,
    within: Option<&'a mut dyn AppTransaction>,
}

impl Tripline {
    /// Inserts records, given as structs or maps.
    pub fn insert<'a, T: Serialize + Sync>(
        &'a self,
        object: &'a str,
        records: &'a [T],
    ) -> WriteRequest<'a> {
        self.write(Operation::Insert, object, records)
    }

    /// Changes the fields that each struct or map holds, in the record that its key names.
    pub fn update<'a, T: Serialize + Sync>(
        &'a self,
        object: &'a str,
        records: &'a [T],
    ) -> WriteRequest<'a> {
        self.write(Operation::Update, object, records)
    }

    /// Updates the records that `field` finds, and inserts the others. It must be the key or unique.
    pub fn upsert<'a, T: Serialize + Sync>(
        &'a self,
        object: &'a str,
        field: &str,
        records: &'a [T],
    ) -> WriteRequest<'a> {
        let mut request = self.write(Operation::Upsert, object, records);
        request.options.upsert_key = Some(field.to_owned());
        request
    }

    /// Moves records to the recycle bin.
    pub fn delete<'a>(
        &'a self,
        object: &'a str,
        keys: impl IntoIterator<Item = impl Into<Value>>,
    ) -> WriteRequest<'a> {
        self.write_keys(Operation::Delete, object, keys.into_iter().map(Into::into).collect())
    }

    /// Brings records back from the recycle bin.
    pub fn undelete<'a>(
        &'a self,
        object: &'a str,
        keys: impl IntoIterator<Item = impl Into<Value>>,
    ) -> WriteRequest<'a> {
        self.write_keys(Operation::Undelete, object, keys.into_iter().map(Into::into).collect())
    }

    /// Makes one write that is a whole transaction.
    pub(crate) async fn write_and_commit(
        &self,
        options: WriteOptions,
        operation: Operation,
        object: &str,
        inputs: impl ExactSizeIterator<Item = Result<Record, RecordError>> + Clone + Send + Sync,
    ) -> Result<Saved> {
        if operation == Operation::Insert
            && let Some(saved) = self.insert_gathered(&options, object, &inputs).await?
        {
            return Ok(saved);
        }
        // Boxed, so that a small insert's future is small.
        Box::pin(async { finish(self.begin(options).await?, operation, object, inputs).await })
            .await
    }

    fn write<'a, T: Serialize + Sync>(
        &'a self,
        operation: Operation,
        object: &'a str,
        records: &'a [T],
    ) -> WriteRequest<'a> {
        self.request(
            operation,
            object,
            records.len(),
            Box::new(|schema, index| schema.record(&records[index])),
        )
    }

    fn write_keys<'a>(
        &'a self,
        operation: Operation,
        object: &'a str,
        keys: Vec<Value>,
    ) -> WriteRequest<'a> {
        let record = |schema: &Arc<Schema>, key: &Value| {
            let mut record = schema.blank();
            record.set(schema.key().name(), key.clone()).map(|()| record)
        };
        self.request(
            operation,
            object,
            keys.len(),
            Box::new(move |schema, index| record(schema, &keys[index])),
        )
    }

    fn request<'a>(
        &'a self,
        operation: Operation,
        object: &'a str,
        count: usize,
        convert: Convert<'a>,
    ) -> WriteRequest<'a> {
        WriteRequest {
            host: self,
            operation,
            object,
            count,
            convert,
            options: WriteOptions::default(),
            within: None,
        }
    }
}

impl<'a> WriteRequest<'a> {
    /// Says whose write it is.
    pub fn actor(mut self, actor: Actor) -> Self {
        self.options.actor = actor;
        self
    }

    /// Leaves processes out of this write.
    pub fn bypass(mut self, bypass: Bypass) -> Self {
        self.options.bypass.push(bypass);
        self
    }

    /// Keeps the records that are accepted when others are rejected.
    pub fn partial(mut self) -> Self {
        self.options.partial = true;
        self
    }

    /// Keeps nothing, and tells in [`Saved::previews`] what would have happened.
    pub fn dry_run(mut self) -> Self {
        self.options.dry_run = true;
        self
    }

    /// Writes inside the app's transaction. The records, the handlers' writes and the jobs then
    /// commit or roll back with the app's own work. A failure undoes only this write.
    pub fn within(self, transaction: &'a mut impl AppTransaction) -> Self {
        Self { within: Some(transaction), ..self }
    }

    async fn attempt(&mut self) -> Result<Saved> {
        let (schema, convert) = (self.host.schema(self.object)?, &self.convert);
        let inputs = (0..self.count).map(|index| convert(&schema, index));
        let (host, operation, object, options) =
            (self.host, self.operation, self.object, self.options.clone());
        let Some(transaction) = &mut self.within else {
            return host.write_and_commit(options, operation, object, inputs).await;
        };
        finish(host.join(&mut **transaction, options).await?, operation, object, inputs).await
    }
}

async fn finish(
    mut transaction: super::Transaction<'_>,
    operation: Operation,
    object: &str,
    inputs: impl ExactSizeIterator<Item = Result<Record, RecordError>> + Send,
) -> Result<Saved> {
    let saved = transaction.write_all(operation, object, inputs).await?;
    transaction.commit().await.map(|()| saved)
}

impl<'a> IntoFuture for WriteRequest<'a> {
    type Output = Result<Saved>;
    type IntoFuture = BoxFuture<'a, Result<Saved>>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            let outcome = self.attempt().await;
            // The app may have altered its table since the host last looked.
            let may_be_outdated = match &outcome {
                Err(Error::Rejected(errors)) => self.host.schema(self.object).is_ok_and(|schema| {
                    errors
                        .iter()
                        .flat_map(|error| &error.field)
                        .any(|field| schema.position(field).is_none())
                }),
                Err(error @ Error::Database { .. }) => !crate::store::is_transient(error),
                _ => false,
            };
            if may_be_outdated && self.host.follow_columns().await {
                self.attempt().await
            } else {
                outcome
            }
        })
    }
}

impl std::fmt::Debug for WriteRequest<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("WriteRequest")
            .field("operation", &self.operation)
            .field("object", &self.object)
            .finish_non_exhaustive()
    }
}
