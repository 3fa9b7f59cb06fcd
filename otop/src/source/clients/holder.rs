//! One process that holds a GPU open, and its DRM descriptors.
//!
//! A search for new descriptors has two halves, so that the fdinfo of all processes can be read in
//! one batch between them: [`GpuHolder::choose_to_read`] and [`GpuHolder::add_descriptors`].

use std::collections::HashSet;
use std::mem;

use super::OtherSources;
use super::descriptor::{ClientKey, Descriptor};
use crate::sample::{Freshness, Text};
use crate::source::ebpf::FileActivity;
use crate::source::fdinfo;
use crate::source::process::Candidate;
use crate::source::reader::Contents;

#[derive(Default)]
pub struct GpuHolder {
    pub descriptors: Vec<Descriptor>,
    /// The process may have descriptors that are not known yet.
    pub needs_search: bool,
    /// The clients that the next search finds were opened since the previous tick, so their
    /// counters started from 0 in this interval.
    pub next_finds_are_new: bool,
    /// The probes saw the process use a GPU in this interval.
    pub was_seen_in_use: bool,
    /// The DRM files that the probes have seen the process use, by their addresses in the kernel.
    /// Each has already caused a search, so using it again causes none.
    searched_files: HashSet<u64>,
}

impl GpuHolder {
    pub fn unsearched() -> Self {
        Self { needs_search: true, ..Self::default() }
    }

    /// Asks for a search if the probes saw the process open a DRM file, or use a file that is not
    /// in `searched_files`.
    pub fn note_activity(&mut self, activity: &FileActivity) {
        let has_opened = !activity.opened.is_empty();
        if has_opened {
            // The new file may have the address of one that was closed.
            self.searched_files.clear();
        }
        let count_before = self.searched_files.len();
        self.searched_files.extend(&activity.files);
        if has_opened || self.searched_files.len() > count_before {
            self.needs_search = true;
            self.next_finds_are_new = true;
        }
    }

    /// Updates the descriptors, and drops those that are gone. Devices on which a counter has moved
    /// are added to `active_devices`.
    ///
    /// Each descriptor that is due takes its fdinfo from the front of `answers`.
    pub fn update_descriptors(
        &mut self,
        sources: OtherSources,
        pid: u32,
        answers: &mut impl Iterator<Item = Contents>,
        active_devices: &mut HashSet<Text>,
    ) {
        let count_before = self.descriptors.len();
        self.descriptors.retain_mut(|descriptor| {
            let answer = if descriptor.is_due() { answers.next() } else { None };
            match answer {
                Some(Contents::Read { bytes, read_ns }) => {
                    descriptor.update(sources, fdinfo::parse_bytes(&bytes, read_ns), active_devices)
                }
                // false, => The descriptor was closed, or the process has exited.
                Some(Contents::Failed) => false,
                Some(Contents::Blocked) => {
                    descriptor.note_blocked(sources);
                    sources.procfs.has_gpu_descriptor(pid, descriptor.number())
                }
                None => sources.procfs.has_gpu_descriptor(pid, descriptor.number()),
            }
        });
        if self.descriptors.len() < count_before {
            // A dropped descriptor's file may live on under another number, which a search will
            // find. If the file was closed instead, the kernel may give its address to a new file,
            // so the known addresses cannot be trusted.
            self.needs_search = true;
            self.searched_files.clear();
        }
    }

    /// Returns those of `found` that are not known yet, so that the caller reads their fdinfo. If
    /// reading a candidate would wake its device, the candidate is not returned. It is added as an
    /// unread descriptor instead.
    pub fn choose_to_read(
        &mut self,
        sources: OtherSources,
        found: Vec<Candidate>,
    ) -> Vec<Candidate> {
        let known: HashSet<u32> = self.descriptors.iter().map(Descriptor::number).collect();
        let mut to_read = Vec::new();
        for candidate in found {
            if known.contains(&candidate.descriptor) {
                continue;
            }
            if !Descriptor::would_wake_device(sources, &candidate) {
                to_read.push(candidate);
            } else if let Some(descriptor) = Descriptor::unread(sources, candidate) {
                self.descriptors.push(descriptor);
            }
        }
        to_read
    }

    /// Adds the candidates that turn out to be DRM clients. Each candidate takes its fdinfo from
    /// the front of `answers`. A client that the process has open under several numbers is added
    /// only once.
    pub fn add_descriptors(
        &mut self,
        sources: OtherSources,
        candidates: Vec<Candidate>,
        answers: &mut impl Iterator<Item = Contents>,
    ) {
        let are_new = mem::take(&mut self.next_finds_are_new);
        let freshness = if are_new { Freshness::New } else { Freshness::Current };
        let mut clients: HashSet<ClientKey> =
            self.descriptors.iter().filter_map(Descriptor::client_key).collect();
        for (candidate, contents) in candidates.into_iter().zip(answers) {
            let Some(descriptor) =
                Descriptor::from_contents(sources, candidate, contents, freshness)
            else {
                continue;
            };
            let is_duplicate = descriptor.client_key().is_some_and(|key| !clients.insert(key));
            if !is_duplicate {
                self.descriptors.push(descriptor);
            }
        }
    }
}
