//! The steps, over HTTP. The server's own worker does the background work.

use anyhow::Result;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;
use tripline_test_support::places::KEY;

use super::{Fixture, Interface, Step, wait_until};
use crate::project::Running;
use crate::{http, peers};

const DUE: &str = "SELECT count(*) FROM (SELECT 1 FROM tripline_job WHERE state = 'queued'
    UNION ALL SELECT 1 FROM tripline_outbox LIMIT 1) AS due";

pub struct Server {
    running: Running,
    client: reqwest::Client,
    url: String,
}

/// Any reply that holds a list.
#[derive(Deserialize)]
struct Listed {
    #[serde(alias = "records", alias = "entries")]
    items: Vec<Option<IgnoredAny>>,
    next: Option<serde_json::Value>,
}

impl Interface for Server {
    async fn open(fixture: &Fixture) -> Result<Self> {
        let client = peers::http_client();
        let (running, url) = http::serve(&fixture.project, &client).await?;
        Ok(Self { running, client, url })
    }

    async fn perform(&mut self, step: Step, fixture: &Fixture) -> Result<usize> {
        match step {
            Step::Write(operation) => return self.send_all(operation.name(), "", fixture).await,
            Step::InsertPartly => {
                return self.send_all("insert", r#""partial":true,"#, fixture).await;
            }
            Step::Run => return self.send_all("run", r#""event":"before_insert","#, fixture).await,
            Step::Query => return self.query().await,
            Step::Trace => return self.count("objects/item/records/1/trace", None).await,
            Step::Inspect => {
                self.ask::<IgnoredAny>("status", None).await?;
                return self.count("jobs", None).await;
            }
            Step::Poll => {
                // The table is there only once the org has been described.
                wait_until(async || Ok(fixture.mirrored().await.ok() == Some(fixture.size)))
                    .await?;
                return Ok(fixture.size);
            }
            Step::StartBatch => {
                self.ask::<IgnoredAny>("batches", Some(json!({ "name": "rule" }).to_string()))
                    .await?;
            }
            Step::StartFlow => {
                let actions = vec![json!({ "action": "rule", "input": {} }); 3];
                let flow = json!({ "keys": Vec::from_iter(1..=fixture.size), "actions": actions });
                self.ask::<IgnoredAny>("flows", Some(flow.to_string())).await?;
            }
            Step::Work => wait_until(async || Ok(fixture.pool.integer(DUE).await? == 0)).await?,
            Step::Reload => fixture.edit_settings().await?,
            Step::Start | Step::InsertElsewhere => {}
        }
        Ok(0)
    }

    async fn close(self) -> Result<Option<f64>> {
        Ok(self.running.peak())
    }
}

impl Server {
    async fn ask<T: DeserializeOwned>(&self, path: &str, body: Option<String>) -> Result<T> {
        let url = format!("{}/api/{path}", self.url);
        let request = match body {
            Some(body) => self.client.post(url).body(body),
            None => self.client.get(url),
        };
        Ok(request.bearer_auth(KEY).send().await?.error_for_status()?.json().await?)
    }

    async fn count(&self, path: &str, body: Option<String>) -> Result<usize> {
        Ok(self.ask::<Listed>(path, body).await?.items.iter().flatten().count())
    }

    async fn send_all(&self, action: &str, members: &str, fixture: &Fixture) -> Result<usize> {
        let mut count = 0;
        for page in &fixture.pages {
            let body = format!(r#"{{{members}"records":{page}}}"#);
            count += self.count(&format!("objects/item/{action}"), Some(body)).await?;
        }
        Ok(count)
    }

    async fn query(&self) -> Result<usize> {
        let (mut count, mut cursor) = (0, None);
        loop {
            let search = json!({ "limit": 1_000, "cursor": cursor }).to_string();
            let page: Listed = self.ask("objects/item/query", Some(search)).await?;
            (count, cursor) = (count + page.items.len(), page.next);
            if cursor.is_none() {
                return Ok(count);
            }
        }
    }
}
