//! The peers, each in the best form that we know.

pub mod axum;
pub mod extism;
pub mod requests;
pub mod river;
pub mod sql;
pub mod wasmtime;

#[expect(
    deprecated,
    reason = "it is the provider that is built anyway, and no request here uses TLS"
)]
pub fn http_client() -> reqwest::Client {
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::new()
}
