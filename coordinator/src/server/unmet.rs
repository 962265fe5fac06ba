//! Names what a stage needs and no agent has.

use gleaner_protocol::{AgentStatus, RestingAgent};

use crate::scheduler::Needs;

/// `None` if some agent has all of it. A resting agent is taken to have the memory.
pub(super) fn unmet(needs: &Needs, working: &[AgentStatus], resting: &[RestingAgent]) -> Option<String> {
    let working = working.iter().map(|agent| (&agent.offer.abilities, agent.memory));
    let agents: Vec<_> = working.chain(resting.iter().map(|agent| (&agent.offer.abilities, needs.memory))).collect();
    if agents.iter().any(|&(abilities, memory)| needs.admits(abilities, memory)) {
        return None;
    }
    let abilities = needs
        .abilities
        .iter()
        .map(|ability| (ability.to_string(), agents.iter().any(|(abilities, _)| abilities.contains(ability))));
    let has_memory = agents.iter().any(|&(_, memory)| memory >= needs.memory);
    let memory = (needs.memory.0 > 0).then(|| (format!("{} of memory (--memory)", needs.memory), has_memory));
    let mut parts: Vec<_> = abilities.chain(memory).collect();
    // Where each is had by some agent, it is having them together that is missing.
    if parts.iter().any(|(_, is_had)| !is_had) {
        parts.retain(|(_, is_had)| !is_had);
    }
    let missing = parts.into_iter().map(|(part, _)| part).collect::<Vec<_>>().join(" and ");
    let user = needs.speciality.as_ref().map_or(String::new(), |name| format!(", for {name}"));
    (!missing.is_empty()).then(|| missing + &user)
}
