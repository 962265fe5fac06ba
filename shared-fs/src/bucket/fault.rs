//! Why a request to a bucket failed.

use std::{error::Error, fmt};

use opendal::ErrorKind;

/// In words that hold no credential and nothing that a server wrote freely.
#[derive(Debug)]
pub(crate) struct Fault {
    pub(super) kind: ErrorKind,
    cause: String,
}

impl Fault {
    pub(super) fn new(cause: impl fmt::Display) -> Self {
        Self { kind: ErrorKind::Unexpected, cause: cause.to_string() }
    }
}

impl From<opendal::Error> for Fault {
    fn from(error: opendal::Error) -> Self {
        let code = error.message().strip_prefix("S3Error { code: \"").and_then(|rest| rest.split('"').next());
        let cause = match (code.filter(|code| !code.is_empty()), error.kind(), error.source()) {
            (Some("PermanentRedirect" | "AuthorizationHeaderMalformed"), ..) => {
                "the bucket is in another region; set AWS_REGION".to_owned()
            }
            (Some(code), ..) => format!("the store answered {code}"),
            _ if error.message() == "signing http request" => {
                "no usable credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE".to_owned()
            }
            (_, _, Some(source)) => format!("the request to the store failed: {}", root_cause(source)),
            _ if error.message().contains("timeout") => "the store did not answer in time".to_owned(),
            (_, ErrorKind::PermissionDenied, _) => "the store denied access".to_owned(),
            (_, kind, _) => format!("the request to the store failed ({kind}); check its endpoint and region"),
        };
        Self { kind: error.kind(), cause }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl Error for Fault {}

pub(super) fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    error.source().map_or(error, root_cause)
}
