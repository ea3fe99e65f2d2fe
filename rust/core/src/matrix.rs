//! Views of C-order matrices as slices.

use std::slice::ChunksExact;

use ndarray::{ArrayView2, ArrayViewMut2};

use crate::error::{Error, Result};

/// Returns the elements in row-major order. Fails if `matrix` is empty or not C-contiguous.
pub fn as_flat_slice<T>(matrix: ArrayView2<'_, T>) -> Result<&[T]> {
    let shape = matrix.dim();
    matrix.to_slice().filter(|values| !values.is_empty()).ok_or(Error::InvalidLayout { shape })
}

pub fn as_flat_slice_mut<T>(matrix: ArrayViewMut2<'_, T>) -> Result<&mut [T]> {
    let shape = matrix.dim();
    matrix.into_slice().filter(|values| !values.is_empty()).ok_or(Error::InvalidLayout { shape })
}

pub fn iter_rows<T>(matrix: ArrayView2<'_, T>) -> Result<ChunksExact<'_, T>> {
    Ok(as_flat_slice(matrix)?.chunks_exact(matrix.ncols()))
}
