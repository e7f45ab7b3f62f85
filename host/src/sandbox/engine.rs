//! The costly, shared half of the sandbox: compiler, instance pool, linker and clock.

use std::collections::HashMap;
use std::path::PathBuf;
use std::pin::{Pin, pin};
use std::sync::{Arc, OnceLock, Weak};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use wasmtime::component::{HasSelf, Linker};
use wasmtime::{Cache, CacheConfig, Config, Enabled, PoolingAllocationConfig};

use super::component::Component;
use super::guest::Guest;
use super::ticker::Ticker;
use super::wit::bindings::Plugin;
use crate::{Error, Result};

/// How many calls may run at once in writers' transactions, and how many in jobs. The two never
/// share, or jobs that wait for a writer's lock could hold every instance that the writer needs.
const POOLED_CALLS: (usize, usize) = (64, 320);
const UNPOOLED_CALLS: (usize, usize) = (4, 12);

/// What is copied back rather than unmapped between calls, so that small guests never fault.
const KEEP_RESIDENT: usize = 2 << 20;

type Link = Box<dyn FnOnce(&mut Linker<Guest>) -> wasmtime::Result<()> + Send>;

/// The compiler and instance pool. It is cheap to clone, and several hosts can share one, along
/// with the components that it has compiled.
#[derive(Clone)]
pub struct Engine(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub(super) linker: Linker<Guest>,
    pub(super) ticker: Ticker,
    pub(super) writer_calls: Semaphore,
    pub(super) job_calls: Semaphore,
    pub(super) compiled: Mutex<HashMap<String, Weak<Component>>>,
    timers: OnceLock<tokio::runtime::Runtime>,
}

/// Sets up an [`Engine`].
#[derive(Default)]
#[must_use]
pub struct EngineBuilder {
    cache: Option<PathBuf>,
    links: Vec<Link>,
}

impl EngineBuilder {
    /// Keeps compiled code in this folder, not in the user's cache folder.
    pub fn cache_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: Some(folder.into()), ..self }
    }

    /// Adds host functions of the app's own. A process may import them only if its `imports`
    /// setting names their interface. They should be async, or quick: the deadline can end a
    /// function only where it awaits.
    pub fn link(
        mut self,
        link: impl FnOnce(&mut Linker<Guest>) -> wasmtime::Result<()> + Send + 'static,
    ) -> Self {
        self.links.push(Box::new(link));
        self
    }

    /// Builds the engine.
    ///
    /// # Errors
    ///
    /// If this machine cannot run compiled WebAssembly, or a host function cannot be linked.
    pub fn build(self) -> Result<Engine> {
        self.assemble().map_err(|error| {
            Error::host("cannot start the WebAssembly engine")(error.into_boxed_dyn_error())
        })
    }

    fn assemble(self) -> wasmtime::Result<Engine> {
        let mut config = Config::new();
        config.epoch_interruption(true).cache(open_cache(self.cache));
        let (engine, (writer_calls, job_calls)) = match wasmtime::Engine::new(&pooled(
            config.clone(),
        )) {
            Ok(engine) => (engine, POOLED_CALLS),
            Err(error) => {
                tracing::debug!(%error, "cannot reserve the instance pool; allocating on demand");
                config
                    .memory_reservation(128 << 20)
                    .memory_reservation_for_growth(0)
                    .memory_guard_size(64 << 10);
                (wasmtime::Engine::new(&config)?, UNPOOLED_CALLS)
            }
        };
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
        Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
        self.links.into_iter().try_for_each(|link| link(&mut linker))?;
        Ok(Engine(Arc::new(Shared {
            linker,
            ticker: Ticker::start(engine)?,
            writer_calls: Semaphore::new(writer_calls),
            job_calls: Semaphore::new(job_calls),
            compiled: Mutex::default(),
            timers: OnceLock::new(),
        })))
    }
}

/// A cache that cannot be opened, as under a read-only home, only makes starts slower.
fn open_cache(folder: Option<PathBuf>) -> Option<Cache> {
    let mut config = CacheConfig::new();
    if let Some(folder) = folder.and_then(|folder| std::path::absolute(folder).ok()) {
        config.with_directory(folder);
    }
    Cache::new(config)
        .inspect_err(|error| tracing::warn!(%error, "compiled code will not be cached"))
        .ok()
}

fn pooled(mut config: Config) -> Config {
    let calls = (POOLED_CALLS.0 + POOLED_CALLS.1) as u32;
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(calls)
        .total_stacks(calls)
        .total_core_instances(calls * 64)
        .total_memories(calls * 4)
        .total_tables(calls * 8)
        .max_core_instances_per_component(64)
        .max_memories_per_component(4)
        .max_memories_per_module(4)
        .max_tables_per_component(8)
        .max_tables_per_module(8)
        .table_elements(100_000)
        .max_core_instance_size(4 << 20)
        .max_component_instance_size(16 << 20)
        .max_unused_warm_slots(32)
        .linear_memory_keep_resident(KEEP_RESIDENT)
        .table_keep_resident(KEEP_RESIDENT)
        .pagemap_scan(Enabled::Auto);
    config.allocation_strategy(pool);
    config
}

impl Engine {
    /// An engine with the default settings.
    ///
    /// # Errors
    ///
    /// If this machine cannot run compiled WebAssembly.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts to set up an engine.
    pub fn builder() -> EngineBuilder {
        EngineBuilder::default()
    }

    /// Runs calls on this thread, whether or not it belongs to an async runtime. Their timers
    /// run on a thread of the engine's, since the caller's runtime may be the one being blocked.
    pub(crate) fn block_on<T>(
        &self,
        calls: Pin<&mut impl Future<Output = Result<T>>>,
    ) -> Result<T> {
        let timers = match self.0.timers.get() {
            Some(timers) => timers,
            None => {
                let mut builder = tokio::runtime::Builder::new_multi_thread();
                let runtime =
                    builder.worker_threads(1).thread_name("tripline-timers").enable_all().build();
                if let Err(spare) =
                    self.0.timers.set(runtime.map_err(Error::host("cannot start a thread"))?)
                {
                    spare.shutdown_background();
                }
                self.0.timers.wait()
            }
        };
        let _context = timers.enter();
        // A task's budget is refilled only by its own runtime, which cannot run meanwhile.
        let mut calls = pin!(tokio::task::unconstrained(super::call::BLOCKING.scope((), calls)));
        // Most never wait, and so need no waker.
        calls.as_mut().now_or_never().unwrap_or_else(|| pollster::block_on(calls))
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // A plain drop panics inside another runtime.
        if let Some(timers) = self.timers.take() {
            timers.shutdown_background();
        }
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Engine").finish_non_exhaustive()
    }
}
