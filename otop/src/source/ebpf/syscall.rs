//! What otop needs of bpf(2) and aya does not offer.

use std::cell::{Cell, RefCell};
use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use aya::maps::MapData;
use aya_obj::generated::{bpf_attr, bpf_cmd, bpf_prog_info};
use bytemuck::{Pod, bytes_of};

/// Up to this many entries, going from key to key is cheaper than a batch, which locks every bucket.
const FEW: usize = 24;

/// Fills a zeroed request and makes the call.
///
/// # Safety
/// The pointers that `fill` stores must be valid for what `command` does with them.
unsafe fn bpf(command: bpf_cmd, fill: impl FnOnce(&mut bpf_attr)) -> (bpf_attr, io::Result<()>) {
    // SAFETY: the union holds only integers.
    let mut request: bpf_attr = unsafe { std::mem::zeroed() };
    fill(&mut request);
    // SAFETY: the request is live, and the caller vouches for what it points at.
    let status = unsafe {
        libc::syscall(libc::SYS_bpf, command as u32, &raw mut request, size_of::<bpf_attr>())
    };
    (request, if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) })
}

/// How often the kernel skipped a program because it was already running.
pub fn skipped_runs(program: BorrowedFd) -> io::Result<u64> {
    // SAFETY: the struct holds only integers, and zeros ask for no arrays.
    let mut info: bpf_prog_info = unsafe { std::mem::zeroed() };
    let fill = |request: &mut bpf_attr| {
        request.info.bpf_fd = program.as_raw_fd() as u32;
        request.info.info_len = size_of::<bpf_prog_info>() as u32;
        request.info.info = &raw mut info as u64;
    };
    // SAFETY: `info` is as long as the request says.
    unsafe { bpf(bpf_cmd::BPF_OBJ_GET_INFO_BY_FD, fill) }.1?;
    Ok(info.recursion_misses)
}

/// A hash map that the probes change while it is read.
pub struct Table<K, V> {
    map: MapData,
    /// At the last reading.
    keys: RefCell<Vec<K>>,
    created: Cell<Option<u64>>,
    values: PhantomData<V>,
}

impl<K: Pod, V: Pod> Table<K, V> {
    /// `None` if the map's entries have other sizes than `K` and `V`.
    pub fn new(map: MapData) -> Option<Self> {
        let info = map.info().ok()?;
        let sizes = (info.key_size() as usize, info.value_size() as usize);
        (sizes == (size_of::<K>(), size_of::<V>())).then_some(Self {
            map,
            keys: RefCell::default(),
            created: Cell::new(None),
            values: PhantomData,
        })
    }

    pub fn entries(&self) -> io::Result<Vec<(K, V)>> {
        let walked = (self.keys.borrow().len() < FEW).then(|| self.walk()).flatten();
        let entries = walked.map_or_else(|| self.batches(bpf_cmd::BPF_MAP_LOOKUP_BATCH), Ok)?;
        self.keys.replace(entries.iter().map(|&(key, _)| key).collect());
        Ok(entries)
    }

    /// Searching visits every bucket, and finds nothing new while the count of `created` entries stands.
    pub fn entries_as_of(&self, created: u64) -> io::Result<Vec<(K, V)>> {
        if self.created.replace(Some(created)) == Some(created) && self.keys.borrow().len() < FEW {
            return Ok(self.look_up(&self.keys.borrow()));
        }
        self.entries()
    }

    fn look_up(&self, keys: &[K]) -> Vec<(K, V)> {
        keys.iter().filter_map(|key| Some((*key, self.get(key)?))).collect()
    }

    /// `None` if they are many, or if the walk started over because its place was deleted.
    fn walk(&self) -> Option<Vec<(K, V)>> {
        let (mut keys, mut next) = (Vec::<K>::new(), K::zeroed());
        loop {
            let fill = |request: &mut bpf_attr| {
                request.__bindgen_anon_2.map_fd = self.descriptor();
                request.__bindgen_anon_2.key =
                    keys.last().map_or(0, |key| std::ptr::from_ref(key) as u64);
                request.__bindgen_anon_2.__bindgen_anon_1.next_key = &raw mut next as u64;
            };
            // SAFETY: `new` checked the keys' size.
            match unsafe { bpf(bpf_cmd::BPF_MAP_GET_NEXT_KEY, fill) }.1 {
                Err(error) if error.kind() == io::ErrorKind::NotFound => break,
                Ok(())
                    if keys.len() < FEW
                        && !keys.iter().any(|key| bytes_of(key) == bytes_of(&next)) =>
                {
                    keys.push(next)
                }
                _ => return None,
            }
        }
        Some(self.look_up(&keys))
    }

    pub fn drain(&self) -> io::Result<Vec<(K, V)>> {
        self.batches(bpf_cmd::BPF_MAP_LOOKUP_AND_DELETE_BATCH)
    }

    pub fn get(&self, key: &K) -> Option<V> {
        let mut value = V::zeroed();
        let fill = |request: &mut bpf_attr| {
            request.__bindgen_anon_2.map_fd = self.descriptor();
            request.__bindgen_anon_2.key = std::ptr::from_ref(key) as u64;
            request.__bindgen_anon_2.__bindgen_anon_1.value = &raw mut value as u64;
        };
        // SAFETY: `new` checked the sizes of both.
        unsafe { bpf(bpf_cmd::BPF_MAP_LOOKUP_ELEM, fill) }.1.ok().map(|()| value)
    }

    pub fn remove(&self, key: &K) {
        let fill = |request: &mut bpf_attr| {
            request.__bindgen_anon_2.map_fd = self.descriptor();
            request.__bindgen_anon_2.key = std::ptr::from_ref(key) as u64;
        };
        // SAFETY: `new` checked the key's size. It fails only if the entry is gone.
        let _ = unsafe { bpf(bpf_cmd::BPF_MAP_DELETE_ELEM, fill) };
    }

    fn descriptor(&self) -> u32 {
        self.map.fd().as_fd().as_raw_fd() as u32
    }

    fn batches(&self, command: bpf_cmd) -> io::Result<Vec<(K, V)>> {
        let (mut entries, mut bucket, mut room) = (Vec::new(), 0u32, FEW);
        loop {
            let (mut keys, mut values) =
                (Vec::<K>::with_capacity(room), Vec::<V>::with_capacity(room));
            let fill = |request: &mut bpf_attr| {
                request.batch.map_fd = self.descriptor();
                request.batch.in_batch = &raw mut bucket as u64;
                request.batch.out_batch = &raw mut bucket as u64;
                request.batch.keys = keys.as_mut_ptr() as u64;
                request.batch.values = values.as_mut_ptr() as u64;
                request.batch.count = room as u32;
            };
            // SAFETY: both buffers have room for `count` entries of the sizes that `new` checked.
            let (reply, result) = unsafe { bpf(command, fill) };
            let finished = match result.as_ref().map_err(io::Error::raw_os_error) {
                Err(Some(libc::ENOENT)) => true,
                // ENOSPC: one bucket holds more than there was room for.
                Ok(()) | Err(Some(libc::ENOSPC)) => false,
                Err(_) => return result.map(|()| entries),
            };
            // SAFETY: the kernel wrote `count` entries, and any bytes are a valid `Pod`.
            unsafe {
                keys.set_len(reply.batch.count as usize);
                values.set_len(reply.batch.count as usize);
            }
            entries.extend(keys.into_iter().zip(values));
            if finished {
                return Ok(entries);
            }
            room *= 2;
        }
    }
}
