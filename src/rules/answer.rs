//! The meaning of answers.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// What came of one request.
#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
    Accepted,
    /// The message is at fault, and no retry will help.
    Rejected(Reply),
    /// The service is at fault, and did not do the work.
    Unwell {
        reply: Reply,
        retry_after: Option<Duration>,
    },
    /// The request never left.
    Unreachable(Reply),
    /// The service answered with a failure that may pass.
    Failed(Reply),
    /// A timeout or a cut connection: the service may have done the work.
    Unanswered(Reply),
}

/// What is kept of a failure. Part of the stored format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub status: Option<u16>,
    /// With a status, the start of the answer's body, which must stay out of logs.
    /// Without one, the cause.
    pub text: String,
}
