//! Ends work when the operator interrupts it.

use crate::model::output::{Cause, Error};

pub async fn until_interrupted<T>(
    interrupt: impl Future<Output = ()>,
    cause: Cause,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    tokio::select! {
        biased;
        () = interrupt => Err(cause.into()),
        result = work => result,
    }
}

/// For work that changes nothing, and so can simply be dropped.
pub async fn unless_interrupted<T>(
    interrupt: impl Future<Output = ()>,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    until_interrupted(interrupt, Cause::InterruptedAtStart, work).await
}
