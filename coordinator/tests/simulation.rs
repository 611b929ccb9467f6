//! The real coordinator on a paused clock, with seeded agents that die, freeze, drain and fail, and
//! clients that leave.

use fastrand::Rng;
use futures::future::join_all;
use kfarm_cache::Store;
use kfarm_coordinator::{Caller, Coordinator, Policy};
use kfarm_proto::agent_message::Message;
use kfarm_proto::*;
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::time::Duration;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::UnboundedReceiverStream;

const LEASE: Duration = Duration::from_secs(4);
const STEP: Duration = Duration::from_millis(100);
const ACTIONS: u64 = 150;

struct World {
    coordinator: Coordinator,
    store: Store,
    random: RefCell<Rng>,
    /// Once set, no agent fails any more.
    calm: RefCell<bool>,
    /// Results carry their lease, so these are the ones that were sent after it had ended.
    late: RefCell<HashSet<u64>>,
    seen: RefCell<HashMap<u64, ActionResult>>,
    faults: RefCell<HashSet<&'static str>>,
}

fn clang(number: u64) -> Option<Digest> {
    Some(Digest::of(&[number as u8 % 2]))
}

fn action(number: u64) -> Action {
    let kind = action::Kind::HostBackend(HostBackend {
        // With this choice of warnings, an agent gets the action as it is.
        flags: vec![number.to_string(), "-Weverything".to_owned()],
        ..HostBackend::default()
    });
    Action::new(
        Toolchain::default().with(
            &kfarm_target::Role::CLANG,
            clang(number).unwrap_or_default(),
        ),
        kind,
    )
}

impl World {
    fn roll(&self, sides: u64) -> u64 {
        self.random.borrow_mut().u64(..sides)
    }

    fn strikes(&self, fault: &'static str, sides: u64) -> bool {
        let strikes = !*self.calm.borrow() && self.roll(sides) == 0;
        if strikes {
            self.faults.borrow_mut().insert(fault);
        }
        strikes
    }

    async fn report(&self, job: &Job) -> Message {
        let output = self
            .store
            .put_blob(job.action.as_ref().unwrap().digest().to_string().into())
            .await
            .ok();
        let result = ActionResult {
            output,
            millis: job.lease,
            ..ActionResult::default()
        };
        let verdict = if self.strikes("disk", 15) {
            Err(Failure::environment("disk"))
        } else {
            Ok(result)
        };
        Message::Report(Report {
            lease: job.lease,
            verdict: Some(verdict.into()),
        })
    }

    /// One session. Jobs that are left in `held` are brought to the next.
    async fn session(
        &self,
        offer: &Offer,
        held: &mut Vec<Job>,
        send: impl Fn(Message),
        mut assignments: UnboundedReceiver<Assignment>,
    ) {
        let resumed = held.len();
        let mut draining = false;
        loop {
            loop {
                match assignments.try_recv() {
                    Ok(Assignment { jobs, cancelled }) => {
                        held.retain(|job| !cancelled.contains(&job.lease));
                        assert!(jobs.iter().all(|job| {
                            job.action
                                .as_ref()
                                .unwrap()
                                .toolchain
                                .as_ref()
                                .unwrap()
                                .tools
                                .get("clang")
                                == offer.tools[0].digest.as_ref()
                        }));
                        held.extend(jobs);
                    }
                    Err(_) if assignments.is_closed() => {
                        return assert!(draining && held.is_empty(), "a live agent was dropped");
                    }
                    Err(_) => break,
                }
            }
            assert!(
                held.len() <= resumed.max(2 * offer.slots as usize),
                "an agent has more jobs than slots"
            );
            if self.strikes("death", 150) {
                return held.clear();
            }
            if self.strikes("freeze", 150) {
                sleep(LEASE + STEP).await;
                return self
                    .late
                    .borrow_mut()
                    .extend(held.iter().map(|job| job.lease));
            }
            if self.strikes("drain", 150) {
                draining = true;
                send(Message::Drain(Drain {}));
            }
            if !held.is_empty() && self.roll(3) == 0 {
                send(
                    self.report(&held.swap_remove(self.roll(held.len() as u64) as usize))
                        .await,
                );
            }
            send(Message::Heartbeat(Heartbeat {}));
            sleep(STEP).await;
        }
    }

    async fn agent(&self, number: u64) {
        let offer = Offer {
            slots: 1 + self.roll(3) as u32,
            tools: vec![Tool {
                role: "clang".into(),
                digest: clang(number),
                ..Tool::default()
            }],
            ..Offer::default()
        };
        let mut held = Vec::new();
        loop {
            let (outbox, assignments) = unbounded_channel();
            let (sender, inbox) = unbounded_channel();
            let hello = Hello {
                offer: Some(offer.clone()),
                resumed: held.clone(),
            };
            let send = move |message| {
                drop(sender.send(AgentMessage {
                    message: Some(message),
                }))
            };
            // A late report arrives before the coordinator has had time to cancel its job.
            if let Some(job) = held.pop() {
                send(self.report(&job).await);
            }
            futures::join!(
                self.coordinator
                    .attend(hello, UnboundedReceiverStream::new(inbox), outbox),
                self.session(&offer, &mut held, send, assignments)
            );
        }
    }

    async fn client(&self, name: u64) {
        let caller = Caller {
            name: (name % 3).to_string(),
            is_batch: name.is_multiple_of(4),
            ..Caller::default()
        };
        for _ in 0..8 {
            let numbers: Vec<u64> = (0..1 + self.roll(6)).map(|_| self.roll(ACTIONS)).collect();
            let tasks: Vec<Task> = numbers
                .iter()
                .map(|&number| Task {
                    memory: 0,
                    action: Some(action(number)),
                    weight: number * 4,
                    afresh: false,
                })
                .collect();
            let patience = if self.strikes("leaving", 5) {
                STEP * 3
            } else {
                Duration::from_secs(600)
            };
            let outcomes = match timeout(patience, self.coordinator.execute(tasks, &caller)).await {
                Ok(Ok(outcomes)) => outcomes,
                Ok(Err(failure)) => {
                    assert!(
                        matches!(
                            failure.kind(),
                            FailureKind::Environment | FailureKind::NoAgent
                        ),
                        "{failure}"
                    );
                    continue;
                }
                Err(_) => {
                    assert_eq!(patience, STEP * 3, "a job was lost");
                    continue;
                }
            };
            for (number, result) in numbers
                .into_iter()
                .zip(outcomes.into_iter().map(|outcome| outcome.result.unwrap()))
            {
                assert_eq!(
                    self.store.blob(result.output.as_ref()).await.unwrap(),
                    action(number).digest().to_string()
                );
                assert_eq!(
                    *self
                        .seen
                        .borrow_mut()
                        .entry(number)
                        .or_insert(result.clone()),
                    result,
                    "two results were published"
                );
            }
        }
    }

    async fn check_at_rest(&self) {
        *self.calm.borrow_mut() = true;
        sleep(LEASE * 3).await;
        let status = self.coordinator.status().await.unwrap();
        assert_eq!(
            (status.queued, status.running, status.agents.len()),
            (0, 0, 6)
        );
        assert!(
            status.agents.iter().all(|agent| agent.jobs == 0),
            "a slot has leaked"
        );

        let all = (0..ACTIONS)
            .map(|number| Task {
                memory: 0,
                action: Some(action(number)),
                weight: 0,
                afresh: false,
            })
            .collect();
        let outcomes = self
            .coordinator
            .execute(all, &Caller::default())
            .await
            .unwrap();
        for (number, result) in
            (0..).zip(outcomes.into_iter().map(|outcome| outcome.result.unwrap()))
        {
            assert!(
                !self.late.borrow().contains(&result.millis),
                "a late result was published"
            );
            assert!(
                self.seen
                    .borrow()
                    .get(&number)
                    .is_none_or(|seen| *seen == result),
                "a result was replaced"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn no_job_is_lost_no_slot_leaks_and_each_action_has_one_result() {
    let mut faults = HashSet::new();
    for seed in 0..30 {
        println!("seed {seed}");
        let store = Store::local(None);
        let coordinator = Coordinator::in_memory(
            store.clone(),
            Policy {
                lease: LEASE,
                ..Policy::UNLIMITED
            },
        );
        let (calm, late, seen, struck) = Default::default();
        let world = World {
            coordinator,
            store,
            random: Rng::with_seed(seed).into(),
            calm,
            late,
            seen,
            faults: struck,
        };
        tokio::select! {
            biased;
            _ = async { futures::join!(world.coordinator.run(), join_all((0..6).map(|number| world.agent(number)))) } => unreachable!(),
            () = async {
                join_all((0..8).map(|name| world.client(name))).await;
                world.check_at_rest().await;
            } => {}
        }
        assert!(world.seen.borrow().len() > 30);
        faults.extend(world.faults.take());
    }
    assert_eq!(faults.len(), 5, "every kind of fault must have struck");
}
