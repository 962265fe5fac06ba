//! Sends requests to buckets, with retries and time-outs, from threads of its own: those that
//! compute have no sockets, and would leave them unserved.

use std::{collections::HashMap, error::Error, fmt, io, pin::pin, sync::LazyLock, time::Duration};

use futures::{FutureExt, executor::block_on};
use opendal::{
    ErrorKind, HttpTransporter, OperationContext, Operator,
    layers::{RetryLayer, TimeoutLayer},
    services::S3,
};
use opendal_http_transport_reqwest::ReqwestTransport;
use parking_lot::Mutex;
use tokio::{
    runtime::{Builder, Handle, Runtime, RuntimeFlavor},
    sync::Semaphore,
    task::block_in_place,
};

use super::{Address, profile::Profile};

const THREADS: usize = 2;
const CALLS_AT_ONCE: usize = 32;
const CONNECT_WITHIN: Duration = Duration::from_secs(3);
const ANSWER_WITHIN: Duration = Duration::from_secs(20);
const RETRIES: usize = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(100);

static RUNTIME: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(THREADS).thread_name("bucket").enable_all().build());
static OPERATORS: LazyLock<Mutex<HashMap<String, Operator>>> = LazyLock::new(Mutex::default);
static CALLS: Semaphore = Semaphore::const_new(CALLS_AT_ONCE);

/// Why a request failed, in words that hold no credential and nothing that a server wrote freely.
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

fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    error.source().map_or(error, root_cause)
}

fn connect(bucket: &str) -> Result<Operator, Fault> {
    let profile = Profile::find();
    let mut http = reqwest::Client::builder().connect_timeout(CONNECT_WITHIN);
    if profile.endpoint.as_ref().is_some_and(|endpoint| endpoint.starts_with("http://")) {
        // Plain HTTP needs no authorities, which take time to load and which a container may lack.
        http = http.tls_certs_only([]);
    }
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds with only a C compiler")]
    let provider = rustls::crypto::ring::default_provider();
    _ = provider.install_default();
    let http = http.build().map_err(|error| Fault::new(root_cause(&error)))?;

    let mut store =
        S3::default().bucket(bucket).region(&profile.region).endpoint(&profile.endpoint.unwrap_or_default());
    if !profile.may_ask_metadata {
        store = store.disable_ec2_metadata();
    }
    if profile.is_anonymous {
        store = store.skip_signature();
    }
    let context = OperationContext::new().with_http_transport(HttpTransporter::new(ReqwestTransport::new(http)));
    Ok(Operator::new(store)?
        .with_context(context)
        .layer(TimeoutLayer::new().with_timeout(ANSWER_WITHIN).with_io_timeout(ANSWER_WITHIN))
        .layer(RetryLayer::new().with_max_times(RETRIES).with_min_delay(FIRST_PAUSE).with_jitter()))
}

impl Address {
    fn operator(&self) -> Result<Operator, Fault> {
        let mut operators = OPERATORS.lock();
        if let Some(operator) = operators.get(&self.bucket) {
            return Ok(operator.clone());
        }
        let operator = connect(&self.bucket)?;
        Ok(operators.entry(self.bucket.clone()).or_insert(operator).clone())
    }

    /// Starts `work` with the bucket and the key. Dropping the future cancels it.
    pub(super) fn call<T, F, W>(&self, work: W) -> impl Future<Output = Result<T, Fault>> + Send + use<T, F, W>
    where
        T: Send + 'static,
        F: Future<Output = opendal::Result<T>> + Send + 'static,
        W: FnOnce(Operator, String) -> F + Send + 'static,
    {
        let address = self.clone();
        let call = async move {
            let _turn = CALLS.acquire().await;
            Ok(work(address.operator()?, address.key).await?)
        };
        let (task, result) = call.remote_handle();
        let started = detach(task);
        async move {
            started?;
            result.await
        }
    }
}

/// Runs `task` to its end, whatever becomes of the caller.
pub(crate) fn detach(task: impl Future<Output = ()> + Send + 'static) -> Result<(), Fault> {
    RUNTIME.as_ref().map(|runtime| _ = runtime.spawn(task)).map_err(Fault::new)
}

/// Waits for a call in code that cannot await. The thread's other tasks move elsewhere meanwhile.
pub(crate) fn wait<T>(call: impl Future<Output = T>) -> T {
    let mut call = pin!(call);
    match (call.as_mut().now_or_never(), Handle::try_current().map(|handle| handle.runtime_flavor())) {
        (Some(result), _) => result,
        (None, Ok(RuntimeFlavor::MultiThread)) => block_in_place(|| block_on(call)),
        (None, _) => block_on(call),
    }
}
