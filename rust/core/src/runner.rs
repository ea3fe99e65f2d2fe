//! Parallel execution and cancellation of kernels.

use std::sync::atomic::{AtomicBool, Ordering};

use rayon::prelude::*;

use crate::error::{Error, Result};

/// Execution policy of a kernel: the current rayon pool or the calling thread, and a cancellation
/// flag.
///
/// Work is partitioned identically in both cases, so results do not depend on the thread count.
#[derive(Clone, Copy)]
pub struct Runner<'a> {
    parallel: bool,
    cancelled: &'a AtomicBool,
}

impl<'a> Runner<'a> {
    /// Runs on the calling thread. Never uses rayon, whose global pool is not fork-safe.
    pub fn inline() -> Self {
        static NEVER_CANCELLED: AtomicBool = AtomicBool::new(false);
        Self { parallel: false, cancelled: &NEVER_CANCELLED }
    }

    /// Runs on the current rayon pool. Setting `cancelled` makes the kernel return
    /// [`Error::Cancelled`].
    pub fn pooled(cancelled: &'a AtomicBool) -> Self {
        Self { parallel: rayon::current_num_threads() > 1, cancelled }
    }

    /// Disables parallelism unless `condition` is true.
    pub fn parallel_if(self, condition: bool) -> Self {
        Self { parallel: self.parallel && condition, ..self }
    }

    /// The runner for the work inside one item of a batch. It is sequential if `batch_size` exceeds
    /// 1, because the batch itself runs in parallel.
    pub(crate) fn for_batch(self, batch_size: usize) -> Self {
        self.parallel_if(batch_size == 1)
    }

    pub(crate) fn thread_count(self) -> usize {
        if self.parallel { rayon::current_num_threads() } else { 1 }
    }

    pub(crate) fn check_cancelled(self) -> Result<()> {
        if self.cancelled.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    pub(crate) fn map<T: Send, R: Send>(
        self,
        items: impl IntoIterator<Item = T>,
        task: impl Fn(T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        self.map_with(items, || (), |(), item| task(item))
    }

    /// Like `map`, with a scratch buffer that consecutive items reuse.
    pub(crate) fn map_with<T: Send, Scratch, R: Send>(
        self,
        items: impl IntoIterator<Item = T>,
        new_scratch: impl Fn() -> Scratch + Sync,
        task: impl Fn(&mut Scratch, T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let step =
            |scratch: &mut Scratch, item| self.check_cancelled().and_then(|()| task(scratch, item));
        if self.parallel {
            let items: Vec<T> = items.into_iter().collect();
            // Small chunks balance the load when items differ in cost.
            let max_chunk_len = items.len().div_ceil(16 * self.thread_count()).max(1);
            items.into_par_iter().with_max_len(max_chunk_len).map_init(&new_scratch, step).collect()
        } else {
            let mut scratch = new_scratch();
            items.into_iter().map(|item| step(&mut scratch, item)).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn map_returns_cancelled_after_cancellation() {
        let cancelled = AtomicBool::new(true);
        assert_eq!(Runner::pooled(&cancelled).map(0..4, Ok), Err(Error::Cancelled));
    }

    #[test]
    fn parallel_map_preserves_order() {
        let cancelled = AtomicBool::new(false);
        assert_eq!(Runner::pooled(&cancelled).map(0..999, Ok), Runner::inline().map(0..999, Ok));
    }
}
