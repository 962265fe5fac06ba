//! Identifiers. Each is unique within one run of a coordinator.

use std::fmt;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(rkyv::Archive, rkyv::Serialize, rkyv::Deserialize, serde::Serialize, serde::Deserialize)]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id!(
    /// One connection of an agent. An agent that reconnects gets a new id.
    AgentId
);
id!(
    /// Whoever queries are shared fairly among.
    ClientId
);
id!(
    /// One SQL statement.
    QueryId
);
id!(
    /// A stage, and the output that it leaves in the spool.
    StageId
);
id!(
    /// One run of one unit on one agent.
    AttemptId
);
id!(
    /// A leaf of a stage's plan, within one query.
    InputId
);
