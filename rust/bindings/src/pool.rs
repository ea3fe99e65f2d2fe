//! Runs kernels without the GIL, on a private thread pool that is fork-safe and handles Ctrl-C.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use judder_core::{Error, Runner};
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::errors::to_python_error;

/// Shorter jobs keep the GIL, because reacquiring it can take a whole switch interval.
const MIN_GIL_RELEASE_COST_NS: f64 = 5e3;
/// Waking the pool takes tens of microseconds, so shorter jobs run on the calling thread.
pub const MIN_PARALLEL_COST_NS: f64 = 3e5;
/// Without parallelism the pool only enables Ctrl-C handling, which shorter jobs do not need.
const MIN_INTERRUPTIBLE_COST_NS: f64 = 2e7;
/// Cost estimate that makes a short sequential job release the GIL but stay on the calling thread.
pub const SEQUENTIAL_COST_NS: f64 = 1e5;
const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Zero until first read or set.
static THREAD_COUNT: AtomicUsize = AtomicUsize::new(0);
/// Locked only under the GIL, so no other thread can hold it when Python forks.
static POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);

thread_local!(static IS_POOL_WORKER: Cell<bool> = const { Cell::new(false) });

/// Marks the calling thread as a worker of a Python thread pool, so that its short jobs run inline.
#[pyfunction]
pub fn mark_worker_thread() {
    IS_POOL_WORKER.set(true);
}

#[pyfunction]
pub fn set_num_threads(count: usize) {
    THREAD_COUNT.store(count, Ordering::Relaxed);
}

#[pyfunction]
pub fn get_num_threads() -> usize {
    if THREAD_COUNT.load(Ordering::Relaxed) == 0 {
        let read_variable =
            |name| std::env::var(name).ok()?.parse().ok().filter(|&count| count > 0);
        let count_cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let requested =
            read_variable("RAYON_NUM_THREADS").or_else(|| read_variable("OMP_NUM_THREADS"));
        set_num_threads(requested.unwrap_or_else(count_cores));
    }
    THREAD_COUNT.load(Ordering::Relaxed)
}

fn get_pool(_gil: Python, thread_count: usize) -> PyResult<Arc<ThreadPool>> {
    let mut slot = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    let process_id = std::process::id();
    // A forked child does not inherit the worker threads, so dropping the parent's pool could
    // deadlock.
    std::mem::forget(slot.take_if(|(owner, _)| *owner != process_id));
    if let Some((_, pool)) =
        slot.as_ref().filter(|(_, pool)| pool.current_num_threads() == thread_count)
    {
        return Ok(Arc::clone(pool));
    }
    let pool = ThreadPoolBuilder::new()
        .num_threads(thread_count)
        .thread_name(|index| format!("judder-{index}"))
        .build()
        .map_err(|error| {
            PyOSError::new_err(format!("cannot start {thread_count} threads: {error}"))
        })?;
    Ok(Arc::clone(&slot.insert((process_id, Arc::new(pool))).1))
}

/// Runs `job`, whose estimated single-core run time is `cost_ns` nanoseconds.
pub fn run_kernel<R: Send>(
    py: Python,
    cost_ns: f64,
    job: impl FnOnce(Runner) -> Result<R, Error> + Send,
) -> PyResult<R> {
    if cost_ns < MIN_GIL_RELEASE_COST_NS {
        return job(Runner::inline()).map_err(to_python_error);
    }
    let thread_count = get_num_threads();
    let is_parallel = thread_count > 1 && !IS_POOL_WORKER.get();
    let min_pool_cost_ns =
        if is_parallel { MIN_PARALLEL_COST_NS } else { MIN_INTERRUPTIBLE_COST_NS };
    if cost_ns < min_pool_cost_ns {
        return py.detach(|| job(Runner::inline())).map_err(to_python_error);
    }
    let pool = get_pool(py, thread_count)?;
    let cancelled = &AtomicBool::new(false);
    let result = py.detach(|| {
        pool.in_place_scope(|scope| {
            let (sender, receiver) = channel();
            scope.spawn(move |_| drop(sender.send(job(Runner::pooled(cancelled)))));
            loop {
                match receiver.recv_timeout(SIGNAL_POLL_INTERVAL) {
                    Ok(result) => return Ok(result),
                    // The job panicked; the scope propagates the panic.
                    Err(RecvTimeoutError::Disconnected) => return Ok(Err(Error::Cancelled)),
                    Err(RecvTimeoutError::Timeout) => {}
                }
                if let Some(Err(signal)) = Python::try_attach(|py| py.check_signals()) {
                    cancelled.store(true, Ordering::Relaxed);
                    return Err(signal);
                }
            }
        })
    })?;
    result.map_err(to_python_error)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(get_num_threads, module)?)?;
    module.add_function(wrap_pyfunction!(set_num_threads, module)?)?;
    module.add_function(wrap_pyfunction!(mark_worker_thread, module)?)?;
    Ok(())
}
