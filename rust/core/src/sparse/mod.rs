//! Sparse coding by orthogonal matching pursuit, and dictionary learning by K-SVD.

mod batch;
mod dictionary;
mod ksvd;
mod norm;
mod pursuit;
mod quantized;
mod top_two;

pub use batch::{Codes, StopCriteria, encode};
pub use dictionary::Dictionary;
pub use ksvd::learn_dictionary;
pub use pursuit::NO_ATOM;
