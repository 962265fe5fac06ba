//! An agent: it dials the coordinator, says how fast it is, and runs the units that it is sent.

mod calibrate;
mod enrolment;
mod exchange;
mod session;

pub use calibrate::calibrate;
pub use enrolment::{Enrolment, host_name};
pub use session::Agent;
