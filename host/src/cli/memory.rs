//! How the program allocates. Rows are made on SQLite's threads and freed on others, which is slow
//! under the system's allocator and SQLite's defaults.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Has SQLite keep no count of its memory, for which every allocation takes one global lock.
///
/// # Safety
///
/// No other thread may be using SQLite.
pub(crate) unsafe fn untrack_sqlite() {
    // SAFETY: this option takes one `int`, and the caller rules out other threads.
    unsafe { libsqlite3_sys::sqlite3_config(libsqlite3_sys::SQLITE_CONFIG_MEMSTATUS, 0) };
}
