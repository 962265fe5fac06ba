//! Why a call failed, as gRPC says it.

use gleaner_coordinator::server::{Refusal, Stop};
use tonic::{Code, Status};

/// The message travels in a header, and some clients take only 8 KiB of those.
const MOST_BYTES: usize = 2000;

fn status(code: Code, why: impl ToString) -> Status {
    let mut why = why.to_string();
    why.truncate(why.floor_char_boundary(MOST_BYTES));
    Status::new(code, why)
}

pub(super) fn invalid(why: impl ToString) -> Status {
    status(Code::InvalidArgument, why)
}

pub(super) fn internal(why: impl ToString) -> Status {
    status(Code::Internal, why)
}

pub(super) fn unsupported(what: &str) -> Status {
    status(Code::Unimplemented, format!("not supported: {what}"))
}

pub(super) fn refused(refusal: Refusal) -> Status {
    let code = match refusal {
        Refusal::Unknown(_) => Code::Unauthenticated,
        Refusal::Forbidden(_) => Code::PermissionDenied,
        Refusal::Invalid(_) => Code::InvalidArgument,
        Refusal::Missing(_) => Code::NotFound,
        Refusal::Untimely(_) => Code::FailedPrecondition,
        Refusal::Busy(_) => Code::ResourceExhausted,
        Refusal::Broken(_) => Code::Internal,
    };
    status(code, refusal)
}

pub(super) fn stopped(stop: Stop) -> Status {
    let code = match stop {
        Stop::Failed(_) => Code::InvalidArgument,
        Stop::Cancelled => Code::Cancelled,
        Stop::Revoked => Code::Unauthenticated,
        Stop::Shutdown => Code::Unavailable,
    };
    status(code, stop)
}
