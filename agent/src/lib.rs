//! An agent: it dials the coordinator, runs the units that it is sent, and gives way to its
//! machine's owner.

mod calibrate;
mod connection;
pub mod control;
mod enrolment;
mod exchange;
mod lines;
pub mod policy;
mod session;
mod status;
mod supervisor;
pub mod system;
mod watch;
pub mod worker_process;

pub use calibrate::calibrate;
pub use enrolment::{Enrolment, host_name};
pub use session::Session;
pub use status::{Board, Condition, Contact, Status};
pub use supervisor::{Shift, Supervisor};
pub use watch::Desktop;
