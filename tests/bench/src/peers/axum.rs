//! A bare axum and sqlx handler: the rule in native code, and one statement.

use anyhow::Result;
use axum::extract::{Json, State};
use serde_json::{Value, json};

use crate::project::{Pool, on_pool};
use crate::rule;
use crate::writes::Item;

#[derive(serde::Deserialize)]
struct Posted {
    records: [Item; 1],
}

/// Serves until it is killed. Like `tripline serve`, it shares no runtime with its clients.
pub async fn serve(address: &str, database: &str) -> Result<()> {
    let routes = axum::Router::new().route("/", axum::routing::post(insert));
    let routes = routes.with_state(Pool::connect(database).await?);
    Ok(axum::serve(tokio::net::TcpListener::bind(address).await?, routes).await?)
}

async fn insert(
    State(pool): State<Pool>,
    Json(Posted { records: [mut item] }): Json<Posted>,
) -> Json<Value> {
    rule::apply(&mut item.code, &mut item.amount);
    let insert = "INSERT INTO item (code, amount, name, city, score) VALUES ($1, $2, $3, $4, $5) RETURNING id";
    let ids: Result<Vec<i64>, _> = on_pool!(&pool, |pool| {
        sqlx::query_scalar(insert)
            .bind(&item.code)
            .bind(item.amount)
            .bind(&item.name)
            .bind(&item.city)
            .bind(item.score)
            .fetch_all(pool)
            .await
    });
    Json(json!({ "ids": ids.ok(), "records": [item] }))
}
