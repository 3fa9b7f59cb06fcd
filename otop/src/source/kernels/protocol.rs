//! The messages of the injected library. `otop/injection/injection.h` defines them.
//!
//! They come from the user's program, and otop may be root. So none of them is trusted.

use std::io::{self, ErrorKind, Read};

use bytemuck::{Pod, Zeroable, pod_read_unaligned, try_pod_read_unaligned};

pub const NAME_SLOTS: usize = 16_384;
/// No message is longer than one with the longest name.
const LONGEST_MESSAGE: usize = 4 + 4_096;

const HELLO: u32 = 1;
const DEVICE: u32 = 2;
const NAME: u32 = 3;
const WORK: u32 = 4;
const PROGRESS: u32 = 5;
const TROUBLE: u32 = 6;
const GOODBYE: u32 = 7;

pub enum Message<'a> {
    Hello(Hello),
    Device(Device),
    /// From now on, this slot stands for this kernel's name.
    Name {
        slot: u32,
        mangled: &'a [u8],
    },
    Work(Work),
    Progress(Progress),
    Trouble(Trouble),
    Goodbye,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Header {
    kind: u32,
    length: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Hello {
    /// The process's place in a distributed job, or -1.
    pub rank: i32,
    pub name: [u8; 16],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Device {
    /// CUDA's number for it, which depends on `CUDA_VISIBLE_DEVICES`.
    pub number: u32,
    pub uuid: [u8; 16],
    pub address: [u8; 20],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Work {
    /// This is 0 if it is not known.
    pub queued_ns: u64,
    pub start_ns: u64,
    pub end_ns: u64,
    /// This is 0 for a kernel, and otherwise one more than an index into [`COPY_NAMES`].
    pub kind: u32,
    pub name_slot: u32,
    pub device: u32,
    pub stream: u32,
}

pub const COPY_NAMES: [&str; 6] = [
    "[copy to the GPU]",
    "[copy from the GPU]",
    "[copy on the GPU]",
    "[copy between GPUs]",
    "[copy]",
    "[memset]",
];

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Progress {
    /// Work from before this time has been sent, as far as the library can tell.
    pub sent_until_ns: u64,
    /// How many kernels and copies have been lost since the start.
    pub dropped: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Trouble {
    kind: u32,
    /// CUPTI's own code for the error.
    code: u32,
}

impl Trouble {
    const NO_CUPTI: u32 = 1;
    const OLD_CUPTI: u32 = 2;
    const REFUSED: u32 = 3;
    const TAKEN_OVER: u32 = 4;
    const UNREADABLE: u32 = 5;

    /// Whether no more kernels will come.
    pub fn ends_tracing(self) -> bool {
        self.kind != Self::UNREADABLE
    }

    /// Says what is missing of the process `who`, and what to do about it.
    pub fn note(self, who: &str) -> String {
        let code = self.code;
        match self.kind {
            Self::NO_CUPTI => format!(
                "the kernels of {who} are missing, since it found no libcupti: install CUDA's \
                 toolkit or the wheel nvidia-cuda-cupti, or add its folder to LD_LIBRARY_PATH"
            ),
            Self::OLD_CUPTI => format!(
                "the kernels of {who} are missing, since its libcupti is too old: use CUDA 12 or later"
            ),
            Self::REFUSED => format!(
                "the kernels of {who} are missing, since CUPTI refused to trace with error {code}: \
                 check that nvidia-smi works, and that no other profiler is running"
            ),
            Self::TAKEN_OVER => format!(
                "the later kernels of {who} are missing, since another profiler took CUPTI over: \
                 run it without torch.profiler and the like"
            ),
            Self::UNREADABLE => format!(
                "some kernels of {who} are missing, since CUPTI could not read its own records \
                 (error {code})"
            ),
            _ => format!("the kernels of {who} are missing, since it could not start a thread"),
        }
    }
}

/// Reads the next message. `bytes` is a buffer that the message may borrow.
pub fn read<'a>(input: &mut impl Read, bytes: &'a mut Vec<u8>) -> io::Result<Message<'a>> {
    let mut header = Header::zeroed();
    input.read_exact(bytemuck::bytes_of_mut(&mut header))?;
    let length = header.length as usize;
    if length > LONGEST_MESSAGE {
        return Err(ErrorKind::InvalidData.into());
    }
    bytes.resize(length, 0);
    input.read_exact(bytes)?;
    parse(header.kind, bytes).ok_or_else(|| ErrorKind::InvalidData.into())
}

fn parse(kind: u32, bytes: &[u8]) -> Option<Message<'_>> {
    Some(match kind {
        HELLO => Message::Hello(try_pod_read_unaligned(bytes).ok()?),
        DEVICE => Message::Device(try_pod_read_unaligned(bytes).ok()?),
        NAME => {
            let (slot, mangled) = bytes.split_at_checked(size_of::<u32>())?;
            Message::Name { slot: pod_read_unaligned(slot), mangled }
        }
        WORK => Message::Work(try_pod_read_unaligned(bytes).ok()?),
        PROGRESS => Message::Progress(try_pod_read_unaligned(bytes).ok()?),
        TROUBLE => Message::Trouble(try_pod_read_unaligned(bytes).ok()?),
        GOODBYE => Message::Goodbye,
        _ => return None,
    })
}

/// The text in a field that ends at its first NUL.
pub fn text_in(field: &[u8]) -> String {
    let text = field.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(text).into_owned()
}
