//! One process that holds a GPU open, and its DRM descriptors.

use std::collections::HashSet;
use std::mem;

use super::Context;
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
    /// Whatever the next search finds was opened since the previous tick.
    pub finds_are_new: bool,
    /// The probes saw the process use a GPU in this interval.
    pub was_seen_in_use: bool,
    /// The kernel's addresses of the files that the last search accounts for.
    searched_files: HashSet<u64>,
}

impl GpuHolder {
    pub fn unsearched() -> Self {
        Self { needs_search: true, ..Self::default() }
    }

    /// Asks for a search if the probes saw the process open a file, or use one that is not known.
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
            self.finds_are_new = true;
        }
    }

    /// Gives each descriptor that is due the next of `answers`, and drops the descriptors that
    /// are gone. Devices on which a counter has moved are added to `active_devices`.
    pub fn update(
        &mut self,
        context: Context,
        pid: u32,
        answers: &mut impl Iterator<Item = Contents>,
        active_devices: &mut HashSet<Text>,
    ) {
        let count_before = self.descriptors.len();
        self.descriptors.retain_mut(|descriptor| {
            let answer = if descriptor.is_due() { answers.next() } else { None };
            match answer {
                Some(Contents::Read { bytes, read_ns }) => {
                    descriptor.update(context, fdinfo::parse_bytes(&bytes, read_ns), active_devices)
                }
                Some(Contents::Failed) => false,
                Some(Contents::Blocked) => {
                    descriptor.note_blocked(context);
                    context.procfs.has_gpu_descriptor(pid, descriptor.number())
                }
                None => context.procfs.has_gpu_descriptor(pid, descriptor.number()),
            }
        });
        if self.descriptors.len() < count_before {
            // The file may have been moved to another number. If it was closed instead, the kernel
            // may give its address to a new one.
            self.needs_search = true;
            self.searched_files.clear();
        }
    }

    /// Returns the new candidates whose fdinfo is to be read. Those whose device would be woken
    /// by that are added unread.
    pub fn choose_to_read(&mut self, context: Context, found: Vec<Candidate>) -> Vec<Candidate> {
        let known: HashSet<u32> = self.descriptors.iter().map(Descriptor::number).collect();
        let mut to_read = Vec::new();
        for candidate in found {
            if known.contains(&candidate.descriptor) {
                continue;
            }
            if !Descriptor::would_wake_device(context, &candidate) {
                to_read.push(candidate);
            } else if let Some(descriptor) = Descriptor::unread(context, candidate) {
                self.descriptors.push(descriptor);
            }
        }
        to_read
    }

    /// Gives each candidate the next of `answers`, and keeps those that are DRM clients. A client
    /// that the process has open under several numbers is kept only once.
    pub fn add(
        &mut self,
        context: Context,
        candidates: Vec<Candidate>,
        answers: &mut impl Iterator<Item = Contents>,
    ) {
        let are_new = mem::take(&mut self.finds_are_new);
        let freshness = if are_new { Freshness::New } else { Freshness::Current };
        let mut clients: HashSet<ClientKey> =
            self.descriptors.iter().filter_map(Descriptor::client_key).collect();
        for (candidate, contents) in candidates.into_iter().zip(answers) {
            let Some(descriptor) =
                Descriptor::from_contents(context, candidate, contents, freshness)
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
