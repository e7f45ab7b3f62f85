//! Checks a handler's output against the contract, its grants and its quotas.

use std::fmt::Display;

use super::call::{Called, Caller};
use super::changes::Proposal;
use super::{BatchStart, Bypass, Effect, Email, Ending, Event, FlowAction, Link, Operation};
use crate::quota::Quota;
use crate::record::Query;
use crate::sandbox::{decode_change, wit};
use crate::text::printable;
use crate::{Failure, FailureKind, RecordError, Shape};

impl Caller<'_> {
    /// A value that does not fit its field fails one record. Anything else fails the call.
    pub(super) fn check_output(&mut self, output: wit::Output) -> Result<(), Failure> {
        self.check_outcomes(output.outcomes)?;
        let (most, mut cells) = (self.rows().len() * self.process.needs.fields.len(), 0);
        for change in &output.changes {
            if cells > most {
                return Err(Failure::malformed("the handler changed the same cells over and over"));
            }
            self.check_change(change)?;
            cells += change.rows.len();
        }
        self.called.call.effects.reserve(output.effects.len().min(1024));
        for (row, effect) in output.effects {
            let row = row.map(|row| self.row(row)).transpose()?;
            let effect = match (self.check_effect(effect), row) {
                (Err(failure), Some(row)) if failure.kind == FailureKind::Rejected => {
                    self.called.endings.push((row, Ending::failed(failure)));
                    // It holds the place, for the sake of later effects' links.
                    Effect::Data(serde_json::Value::Null)
                }
                (effect, _) => effect?,
            };
            self.called.call.effects.push((row, effect));
        }
        Ok(())
    }

    fn check_outcomes(&mut self, mut outcomes: Vec<(u32, wit::Outcome)>) -> Result<(), Failure> {
        outcomes.sort_by_key(|(row, _)| *row);
        if !outcomes.is_sorted_by(|a, b| a.0 < b.0) {
            return Err(Failure::malformed("the handler gave one record two outcomes"));
        }
        for (row, outcome) in outcomes {
            let ending = match outcome {
                wit::Outcome::Rejected(wit::Rejection { message, field }) => {
                    Ending::failed(RecordError { field, ..RecordError::new(message) })
                }
                wit::Outcome::Failed(failure) => Ending::failed(failure),
                wit::Outcome::Passed(reason) => Ending::Passed(printable(&reason, 1024).into()),
                wit::Outcome::Deferred if self.scope.job.is_some() => Ending::Deferred(None),
                wit::Outcome::Deferred => {
                    return Err(Failure::malformed("only an async process can defer records"));
                }
            };
            self.called.endings.push((self.row(row)?, ending));
        }
        Ok(())
    }

    fn check_change(&mut self, change: &wit::Change) -> Result<(), Failure> {
        let (needs, column) = (&self.process.needs, change.column as usize);
        let position = *needs.fields.get(column).ok_or_else(|| {
            Failure::malformed(format!(
                "the handler changed column {column}, but declared only {} fields",
                needs.fields.len()
            ))
        })?;
        let field = &self.chunk.schema.fields[position];
        if !needs.written[column] {
            return Err(Failure::new(
                FailureKind::Denied,
                format!(
                    "the handler changed `{}`, which it did not declare as written",
                    field.name
                ),
            ));
        }
        let count = self.rows().len();
        let Called { call, endings, proposals, .. } = &mut self.called;
        let row_of = |row: &u32| call.rows[*row as usize];
        let values = decode_change(change, field, count, |index, error| {
            endings.push((row_of(&change.rows[index]), Ending::failed(error)))
        })?;
        let rows: Vec<_> = change.rows.iter().map(row_of).collect();
        if self.chunk.event.is_delete() {
            let stored = |row: usize| self.chunk.items[row].record.cell(position);
            let changed = rows.iter().zip(&values).filter(|(row, value)| stored(**row) != *value);
            let refusal = Ending::failed(Failure::malformed("a deleted record cannot be changed"));
            endings.extend(changed.map(|(row, _)| (*row, refusal.clone())));
        }
        proposals.push(Proposal { field: position, rows, values });
        Ok(())
    }

    fn check_effect(&mut self, effect: wit::Effect) -> Result<Effect, Failure> {
        Ok(match effect {
            wit::Effect::Insert(insertion) => {
                self.check_write(Operation::Insert, insertion.object, None, insertion.fields)?
            }
            wit::Effect::Update(wit::Revision { target, fields }) => {
                self.check_write(Operation::Update, target.object, Some(target.key), fields)?
            }
            wit::Effect::Delete(target) => {
                self.check_write(Operation::Delete, target.object, Some(target.key), Vec::new())?
            }
            wit::Effect::Data(json) => Effect::Data(self.check_json(&json)?),
            wit::Effect::Bypass(bypass) => Effect::Bypass(self.check_bypass(bypass)?),
            wit::Effect::ClearBypass(bypass) => {
                self.check_may_bypass()?;
                Effect::ClearBypass(bypass.map(|bypass| self.check_bypass(bypass)).transpose()?)
            }
            wit::Effect::Email(email) => Effect::Email(self.check_email(email)?),
            wit::Effect::StartBatch(wit::BatchStart { name, parameters, scope }) => {
                granted("batches", "starting the batch", &name, &self.process.settings.batches)?;
                let serde_json::Value::Object(parameters) = self.check_json(&parameters)? else {
                    return Err(Failure::malformed("a batch's parameters must be a JSON object"));
                };
                self.charge(Quota::Jobs, 1)?;
                let start = BatchStart { name, parameters, scope };
                start.resolve(self.scope.plan).map_err(|it| Failure::malformed(it.to_string()))?;
                Effect::StartBatch(start)
            }
            wit::Effect::RetryBatch(id) if !self.process.settings.batches.is_empty() => {
                self.charge(Quota::Jobs, 1)?;
                Effect::RetryBatch(id)
            }
            wit::Effect::RetryBatch(_) => {
                return Err(Failure::denied("retrying a batch", "batches = [\"NAME\"]"));
            }
            wit::Effect::StartFlow(flow) => self.check_flow(flow)?,
            wit::Effect::State(json) if self.process.needs.shape == Shape::Batch => {
                Effect::State(self.check_json(&json)?)
            }
            wit::Effect::Select(conditions) if self.chunk.event == Event::BatchStart => {
                Effect::Select(self.resolve(
                    Query::new(self.chunk.schema.object()),
                    conditions,
                    &self.chunk.schema,
                )?)
            }
            wit::Effect::Items(items) if self.chunk.event == Event::BatchStart => Effect::Items(
                items.iter().map(|item| self.check_json(item)).collect::<Result<_, _>>()?,
            ),
            wit::Effect::State(_) => {
                return Err(Failure::malformed("only a batch handler has state"));
            }
            wit::Effect::Select(_) | wit::Effect::Items(_) => {
                return Err(Failure::malformed("only a batch's start chooses its records"));
            }
        })
    }

    fn check_json(&mut self, json: &str) -> Result<serde_json::Value, Failure> {
        self.charge(Quota::DataSize, json.len())?;
        serde_json::from_str(json).map_err(|error| {
            Failure::malformed(format!("the handler returned invalid JSON: {error}"))
        })
    }

    fn check_write(
        &mut self,
        operation: Operation,
        object: String,
        key: Option<wit::Value>,
        fields: Vec<wit::Assignment>,
    ) -> Result<Effect, Failure> {
        let writes = &self.process.settings.writes;
        let denied = |name: &str| denial("writes", "writing", name);
        let is_granted = if operation == Operation::Delete {
            writes.covers(&object, None)
        } else {
            writes.touches(&object)
        };
        let schema = &self
            .scope
            .plan
            .objects
            .get(&*object)
            .filter(|_| is_granted)
            .ok_or_else(|| denied(&object))?
            .schema;
        if let Some((field, _)) =
            fields.iter().find(|(field, _)| !writes.covers(&object, Some(field)))
        {
            return Err(denied(&format!("{object}.{field}")));
        }
        if key.is_some() && fields.iter().any(|(field, _)| field == schema.key().name()) {
            return Err(Failure::malformed(format!(
                "an update cannot change the key of `{object}`"
            )));
        }
        self.charge(Quota::WriteRows, 1)?;
        let (mut record, mut links) = (schema.blank(), Vec::new());
        let wrong = |error: RecordError| {
            RecordError::new(format!("cannot {operation} a record of `{object}`: {error}"))
        };
        for (field, value) in
            key.map(|key| (schema.key().name().to_owned(), key)).into_iter().chain(fields)
        {
            match value.literal() {
                Ok(value) => record.set(&field, value).map_err(wrong)?,
                Err(effect) if effect < self.called.call.effects.len() => {
                    schema.require(&field).map_err(wrong)?;
                    links.push(Link { field, effect });
                }
                Err(effect) => {
                    return Err(Failure::malformed(format!(
                        "the handler refers to effect {effect}, which is no earlier insert"
                    )));
                }
            }
        }
        Ok(Effect::Write { operation, object, record, links })
    }

    fn check_may_bypass(&self) -> Result<(), Failure> {
        if self.process.settings.may_bypass {
            Ok(())
        } else {
            Err(Failure::denied("bypassing processes", "may_bypass = true"))
        }
    }

    fn check_bypass(&self, bypass: wit::Bypass) -> Result<Bypass, Failure> {
        self.check_may_bypass()?;
        let bypass = Bypass::try_from(bypass)
            .and_then(|bypass| bypass.check(self.scope.plan).map(|()| bypass));
        bypass.map_err(|error| Failure::malformed(error.to_string()))
    }

    fn check_email(
        &mut self,
        wit::Email { to, subject, body }: wit::Email,
    ) -> Result<Email, Failure> {
        const MOST_RECIPIENTS: usize = 100;
        if !(1..=MOST_RECIPIENTS).contains(&to.len())
            || subject.len() > 998
            || subject.contains(char::is_control)
        {
            return Err(Failure::malformed(format!(
                "an email needs 1 to {MOST_RECIPIENTS} recipients, and a subject of one line"
            )));
        }
        for address in &to {
            let plain = |part: &str| {
                !part.is_empty()
                    && part
                        .chars()
                        .all(|character| character.is_alphanumeric() || "._-+'".contains(character))
            };
            let (_, domain) =
                (address.split_once('@').filter(|(user, domain)| plain(user) && plain(domain)))
                    .ok_or_else(|| {
                        Failure::malformed(format!(
                            "{:?} is not a plain email address",
                            printable(address, 100)
                        ))
                    })?;
            let covers = |grant: &String| {
                grant.eq_ignore_ascii_case(address)
                    || grant
                        .strip_prefix("*@")
                        .is_some_and(|granted| granted.eq_ignore_ascii_case(domain))
            };
            if !self.process.settings.email.iter().any(covers) {
                return Err(denial("email", "emailing", address));
            }
        }
        self.charge(Quota::Emails, 1)?;
        Ok(Email { to, subject, body })
    }

    fn check_flow(&mut self, flow: wit::FlowStart) -> Result<Effect, Failure> {
        let mut actions = Vec::new();
        for wit::FlowAction { name, input } in flow.actions {
            granted("actions", "the action", &name, &self.process.settings.actions)?;
            actions.push(FlowAction { action: name, input: self.check_json(&input)? });
        }
        let schema = self
            .scope
            .plan
            .flow_schema(&actions)
            .map_err(|error| Failure::malformed(error.to_string()))?;
        let key = |key: wit::Value| match key.literal() {
            Ok(key) if !key.is_null() => Ok(schema.key().convert(key)?),
            _ => Err(Failure::malformed("a flow needs the keys of stored records")),
        };
        let keys: Vec<_> = flow.keys.into_iter().map(key).collect::<Result<_, _>>()?;
        self.charge(Quota::Jobs, 1)?;
        self.charge(Quota::WriteRows, keys.len())?;
        Ok(Effect::StartFlow { keys, actions })
    }
}

fn granted(key: &str, doing: &str, name: &String, grant: &[String]) -> Result<(), Failure> {
    if grant.contains(name) { Ok(()) } else { Err(denial(key, doing, name)) }
}

fn denial(key: &str, doing: impl Display, name: &str) -> Failure {
    let name = printable(name, 200);
    Failure::denied(format_args!("{doing} `{name}`"), format_args!("{key} = [{name:?}]"))
}
