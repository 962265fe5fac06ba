//! What is done to processes, and learnt about them, without their help.

mod cgroup;
mod host;
pub(crate) mod namespace;
pub(crate) mod network;
pub(crate) mod process;
pub(crate) mod proxy;

pub(crate) use cgroup::Cgroup;
pub(crate) use host::Host;
