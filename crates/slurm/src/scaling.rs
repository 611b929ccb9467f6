//! Decides how many agents to ask Slurm for. Running ones leave by themselves when they are idle.

use crate::allocation::job_of_agent;
use crate::commands::Job;
use kfarm_proto::FarmStatus;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    Submit(usize),
    /// The farm has no work, so these jobs need not start.
    Withdraw(Vec<u64>),
}

/// The jobs whose agent is attached, each with its slots.
pub(crate) fn attached(status: &FarmStatus) -> Vec<(u64, u32)> {
    let offers = status
        .agents
        .iter()
        .filter_map(|agent| agent.offer.as_ref());
    offers
        .filter_map(|offer| Some((job_of_agent(&offer.name)?, offer.slots)))
        .collect()
}

/// `is_idle` if the farm has had no work for as long as an agent would stay.
pub(crate) fn decide(
    status: &FarmStatus,
    jobs: &[Job],
    max_jobs: usize,
    is_idle: bool,
) -> Decision {
    if is_idle {
        return Decision::Withdraw(
            jobs.iter()
                .filter(|job| job.is_pending)
                .map(|job| job.id)
                .collect(),
        );
    }
    let mut ours = attached(status);
    ours.retain(|(id, _)| jobs.iter().any(|job| job.id == *id));
    let needed = match ours.iter().map(|(_, slots)| u64::from(*slots)).max() {
        Some(slots) => status.queued.div_ceil(slots) as usize,
        // Until one has come, its size is not known, nor whether it fits the work.
        None => usize::from(status.queued > 0 || status.lacks_agent),
    };
    let on_their_way = jobs.len().saturating_sub(ours.len());
    Decision::Submit(
        needed
            .saturating_sub(on_their_way)
            .min(max_jobs.saturating_sub(jobs.len())),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use kfarm_proto::{AgentStatus, Offer};

    #[test]
    fn agents_follow_the_queue_up_to_the_limit() {
        let agent = AgentStatus {
            offer: Some(Offer {
                name: "n1:slurm-1".into(),
                slots: 8,
                ..Offer::default()
            }),
            ..AgentStatus::default()
        };
        let jobs = [1, 2].map(|id| Job {
            id,
            is_pending: id == 2,
            reason: String::new(),
        });
        let empty = FarmStatus {
            lacks_agent: true,
            ..FarmStatus::default()
        };
        let busy = |queued| FarmStatus {
            agents: vec![agent.clone()],
            queued,
            ..empty.clone()
        };
        let cases = [
            (FarmStatus::default(), &jobs[..0], 0),
            (empty.clone(), &jobs[..0], 1),
            (empty.clone(), &jobs[1..], 0),
            (busy(0), &jobs[..1], 0),
            (busy(17), &jobs[..1], 3),
            (busy(17), &jobs[..], 2),
            (busy(900), &jobs[..], 3),
        ];
        for (status, jobs, count) in cases.iter() {
            assert_eq!(
                decide(status, jobs, 5, false),
                Decision::Submit(*count),
                "{status:?}"
            );
        }
        assert_eq!(
            decide(&busy(0), &jobs, 5, true),
            Decision::Withdraw(vec![2])
        );
    }
}
