//! The steps, through the library.

use anyhow::Result;
use serde_json::json;
use tripline::{BatchStart, Event, Flow, JobFilter, Operation, Query, Tripline};

use super::{Fixture, Interface, Step};

pub struct Library(Tripline);

impl Interface for Library {
    async fn open(fixture: &Fixture) -> Result<Self> {
        fixture.project.open().await.map(Self)
    }

    async fn perform(&mut self, step: Step, fixture: &Fixture) -> Result<usize> {
        let (host, records, keys) = (&self.0, &fixture.records, 1..=fixture.size as i64);
        let write = match step {
            Step::Write(Operation::Insert) => host.insert("item", records),
            Step::Write(Operation::Update) => host.update("item", records),
            Step::Write(Operation::Upsert) => host.upsert("item", "id", records),
            Step::Write(Operation::Delete) => host.delete("item", keys),
            Step::Write(_) => host.undelete("item", keys),
            Step::InsertPartly => host.insert("item", records).partial(),
            step => return self.other(step, fixture).await,
        };
        Ok(write.await?.results.iter().flatten().count())
    }

    async fn close(self) -> Result<Option<f64>> {
        Ok(self.0.close().await.map(|()| None)?)
    }
}

impl Library {
    async fn other(&self, step: Step, fixture: &Fixture) -> Result<usize> {
        let host = &self.0;
        match step {
            Step::Run => {
                let schema = host.schema("item")?;
                let records = fixture.records.iter().map(|record| schema.record(record));
                let records = records.collect::<Result<_, _>>()?;
                return Ok(host.run(Event::BeforeInsert, records).await?.records.len());
            }
            Step::Query => return Ok(host.query(&Query::new("item")).await?.len()),
            Step::Trace => return Ok(host.trace("item", 1).await?.entries.len()),
            Step::Inspect => {
                let mut latest = JobFilter::default();
                latest.limit = Some(100);
                host.status().await?;
                return Ok(host.jobs(&latest).await?.len());
            }
            Step::Poll => {
                host.poll_once().await?;
                return fixture.mirrored().await;
            }
            Step::StartBatch => _ = host.start_batch(&BatchStart::new("rule")).await?,
            Step::StartFlow => {
                let flow = Flow::new(1..=fixture.size as i64);
                let flow = (0..3).fold(flow, |flow, _| flow.action("rule", json!({})));
                host.commit_flow(&flow).await?;
            }
            Step::Work => _ = host.work_until_idle().await?,
            Step::Reload => host.reload().await?,
            _ => {}
        }
        Ok(0)
    }
}
