//! Who can wait or be waited for, each under a small number.

use std::collections::HashMap;
use std::ops::Range;

use super::{Family, Fence, Holder, Party, Question};
use crate::sample::{Indexer, ProcessId, ProcessReading, Sample, Submitter, Text, Timeline};

/// A process that ends after using the GPU for no longer is taken with its siblings,
pub const BRIEF_NS: u64 = 2_000_000_000;
/// if they are at least this many.
const SMALLEST_FAMILY: u64 = 3;
/// The kernel keeps this much of a name.
const NAME_BYTES: usize = 15;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PartyId(u32);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Who {
    Unknown,
    Process(ProcessId),
    /// By name and parent.
    Family(Text, u32),
    Fence(Fence),
}

#[derive(Default)]
struct Facts {
    name: Option<Text>,
    wanted: bool,
    /// From its first job to its last.
    active: Option<Range<u64>>,
    family: Option<PartyId>,
    members: u64,
    parent_name: Option<Text>,
}

pub struct Parties {
    who: Indexer<Who>,
    facts: HashMap<PartyId, Facts>,
    wants_all: bool,
}

impl PartyId {
    pub const UNKNOWN: Self = Self(0);
}

impl Default for Parties {
    fn default() -> Self {
        let mut who = Indexer::default();
        who.place(Who::Unknown);
        Self { who, facts: HashMap::new(), wants_all: true }
    }
}

impl Parties {
    fn place(&mut self, who: Who) -> PartyId {
        PartyId(self.who.place(who))
    }

    pub fn meet(&mut self, block: &Sample, question: &Question) {
        let Question { filter, names, .. } = question;
        self.wants_all = names.is_empty() && filter.pids.is_empty() && filter.uids.is_empty();
        self.note_activity(block);
        for process in &block.processes {
            let party = self.place(Who::Process(process.id));
            let facts = self.facts.entry(party).or_default();
            facts.name = process.name.clone().or(facts.name.take());
            let has_name = |wanted: &String| {
                let kept = &wanted[..wanted.floor_char_boundary(NAME_BYTES)];
                let is_it =
                    |name: &Text| [wanted, kept].iter().any(|it| name.eq_ignore_ascii_case(it));
                facts.name.as_ref().is_some_and(is_it)
            };
            facts.wanted |= filter.wants_process(Some(process.id.pid), process.uid)
                && (names.is_empty() || names.iter().any(has_name));
            if process.exited && !filter.pids.contains(&process.id.pid) {
                self.join_family(party, process);
            }
        }
    }

    fn note_activity(&mut self, block: &Sample) {
        let mut spans: Vec<Option<Range<u64>>> = vec![None; block.timeline.owners.len()];
        for job in &block.timeline.jobs {
            let end_ns = job.done_ns.unwrap_or(block.monotonic_ns);
            widen(&mut spans[job.owner as usize], job.first_ns().unwrap_or(end_ns)..end_ns);
        }
        for (owner, span) in block.timeline.owners.iter().zip(spans) {
            if let (Submitter::Process { id, .. }, Some(span)) = (owner.submitter, span) {
                let party = self.place(Who::Process(id));
                widen(&mut self.facts.entry(party).or_default().active, span);
            }
        }
    }

    fn join_family(&mut self, party: PartyId, process: &ProcessReading) -> Option<()> {
        let facts = self.facts.get(&party).filter(|facts| facts.family.is_none())?;
        facts.active.as_ref().filter(|span| span.end.saturating_sub(span.start) <= BRIEF_NS)?;
        let (name, wanted) = (facts.name.clone()?, facts.wanted);
        let family = self.place(Who::Family(name.clone(), *process.lineage.ancestors.first()?));
        self.facts.get_mut(&party)?.family = Some(family);
        let facts = self.facts.entry(family).or_default();
        (facts.name, facts.parent_name) = (Some(name), process.lineage.parent_name.clone());
        facts.wanted |= wanted;
        facts.members += 1;
        Some(())
    }

    /// Its family, once that is known to be one.
    pub fn current(&self, party: PartyId) -> PartyId {
        let family = self.facts.get(&party).and_then(|facts| facts.family);
        family.filter(|family| self.facts[family].members >= SMALLEST_FAMILY).unwrap_or(party)
    }

    pub fn process(&mut self, id: Option<ProcessId>) -> PartyId {
        let party = self.place(id.map_or(Who::Unknown, Who::Process));
        self.current(party)
    }

    /// A fence that belongs to none of a timeline's jobs.
    pub fn fence(&mut self, timeline: &Timeline, context: u64) -> PartyId {
        let names = &timeline.fence_names;
        let Ok(at) = names.binary_search_by_key(&context, |name| name.context) else {
            return PartyId::UNKNOWN;
        };
        let (driver, timeline) = (names[at].driver.clone(), names[at].timeline.clone());
        self.place(Who::Fence(Fence { driver, timeline }))
    }

    pub fn is_wanted(&self, party: PartyId) -> bool {
        party != PartyId::UNKNOWN
            && (self.wants_all || self.facts.get(&party).is_some_and(|facts| facts.wanted))
    }

    pub fn is_family(&self, party: PartyId) -> bool {
        matches!(self.who.list[party.0 as usize], Who::Family(..))
    }

    pub fn party(&self, party: PartyId) -> Option<Party> {
        let party = self.current(party);
        let facts = self.facts.get(&party);
        let name = facts.and_then(|facts| facts.name.clone());
        Some(match self.who.list[party.0 as usize] {
            Who::Process(ProcessId::KERNEL) => {
                Party { pid: Some(0), name: Some("[kernel]".into()), family: None }
            }
            Who::Process(id) => Party { pid: Some(id.pid), name, family: None },
            Who::Family(_, parent_pid) => {
                let (count, parent_name) = (facts?.members, facts?.parent_name.clone());
                Party { pid: None, name, family: Some(Family { count, parent_pid, parent_name }) }
            }
            Who::Unknown | Who::Fence(_) => return None,
        })
    }

    pub fn holder(&self, party: PartyId) -> Holder {
        match &self.who.list[party.0 as usize] {
            Who::Fence(fence) => Holder { culprit: None, fence: Some(fence.clone()) },
            _ => Holder { culprit: self.party(party), fence: None },
        }
    }
}

fn widen(span: &mut Option<Range<u64>>, more: Range<u64>) {
    let old = span.take().unwrap_or(more.clone());
    *span = Some(old.start.min(more.start)..old.end.max(more.end));
}
