//! Sends requests to buckets, with retries and time-outs, from threads of its own: those that
//! compute have no sockets, and would leave them unserved.

use std::{collections::HashMap, io, pin::pin, sync::LazyLock, time::Duration};

use futures::{FutureExt, executor::block_on};
use opendal::{
    HttpTransporter, OperationContext, Operator,
    layers::{RetryLayer, TimeoutLayer},
    services::S3,
};
use opendal_http_transport_reqwest::ReqwestTransport;
use parking_lot::Mutex;
use reqwest::redirect::Policy;
use tokio::{
    runtime::{Builder, Handle, Runtime, RuntimeFlavor},
    sync::Semaphore,
    task::block_in_place,
};

use super::{Address, Fault, fault::root_cause, profile::Profile};

const THREADS: usize = 2;
const CALLS_AT_ONCE: usize = 32;
const CONNECT_WITHIN: Duration = Duration::from_secs(3);
const MOST_SILENCE: Duration = Duration::from_secs(15);
/// For one request, which moves at most 16 MiB.
const END_WITHIN: Duration = Duration::from_secs(180);
const RETRIES: usize = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(100);

static RUNTIME: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(THREADS).thread_name("bucket").enable_all().build());
static OPERATORS: LazyLock<Mutex<HashMap<String, [Operator; 2]>>> = LazyLock::new(Mutex::default);
static CALLS: Semaphore = Semaphore::const_new(CALLS_AT_ONCE);

#[derive(Clone, Copy)]
pub(super) enum Way {
    Asking,
    /// A store says nothing while it takes an upload, so silence is no sign of failure.
    Uploading,
}

fn connect(bucket: &str, profile: &Profile, way: Way) -> Result<Operator, Fault> {
    // A redirect would carry the session token to whichever host it named.
    let mut http = reqwest::Client::builder().connect_timeout(CONNECT_WITHIN).redirect(Policy::none());
    if let Way::Asking = way {
        http = http.read_timeout(MOST_SILENCE);
    }
    let endpoint = profile.endpoint.as_deref().unwrap_or_default();
    if endpoint.starts_with("http://") {
        // Plain HTTP needs no authorities, which take time to load and which a container may lack.
        http = http.tls_certs_only([]);
    }
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds with only a C compiler")]
    let provider = rustls::crypto::ring::default_provider();
    _ = provider.install_default();
    let http = http.build().map_err(|error| Fault::new(root_cause(&error)))?;

    let mut store = S3::default().bucket(bucket).region(&profile.region).endpoint(endpoint);
    if !profile.may_ask_metadata {
        store = store.disable_ec2_metadata();
    }
    if profile.is_anonymous {
        store = store.skip_signature();
    }
    let context = OperationContext::new().with_http_transport(HttpTransporter::new(ReqwestTransport::new(http)));
    Ok(Operator::new(store)?
        .with_context(context)
        .layer(TimeoutLayer::new().with_timeout(END_WITHIN).with_io_timeout(END_WITHIN))
        .layer(RetryLayer::new().with_max_times(RETRIES).with_min_delay(FIRST_PAUSE).with_jitter()))
}

impl Address {
    fn operator(&self, way: Way) -> Result<Operator, Fault> {
        let mut operators = OPERATORS.lock();
        if !operators.contains_key(&self.bucket) {
            let profile = Profile::find();
            let [asking, uploading] = [Way::Asking, Way::Uploading].map(|way| connect(&self.bucket, &profile, way));
            operators.insert(self.bucket.clone(), [asking?, uploading?]);
        }
        Ok(operators[&self.bucket][way as usize].clone())
    }

    /// Starts `work` with the bucket and the key. Dropping the future cancels it.
    pub(super) fn call<T, F, W>(
        &self,
        way: Way,
        work: W,
    ) -> impl Future<Output = Result<T, Fault>> + Send + use<T, F, W>
    where
        T: Send + 'static,
        F: Future<Output = opendal::Result<T>> + Send + 'static,
        W: FnOnce(Operator, String) -> F + Send + 'static,
    {
        let address = self.clone();
        let call = async move {
            let _turn = CALLS.acquire().await;
            Ok(work(address.operator(way)?, address.key).await?)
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
