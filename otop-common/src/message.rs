//! How an event travels through the kernel's ring buffer: a header, and then a payload.
//!
//! The header's tag says which of the structs in [`events`](crate::events) the payload is.

use bytemuck::{Pod, Zeroable};

/// No payload is larger than this. User space sets this much aside for each message.
pub const MAX_PAYLOAD_BYTES: usize = 104;

/// One kind of event.
pub trait Payload: Pod {
    /// The number that tells this kind from all others. It may change, since no recording has it.
    const TAG: u64;
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
struct Header {
    tag: u64,
    /// When the event happened. It orders the events, and decides which sample gets each.
    time_ns: u64,
}

/// A message as a probe writes it.
#[repr(C)]
pub struct Message<T: Payload> {
    header: Header,
    payload: T,
}

impl<T: Payload> Message<T> {
    #[inline(always)]
    pub fn new(time_ns: u64, payload: T) -> Self {
        const {
            assert!(size_of::<T>() <= MAX_PAYLOAD_BYTES, "raise MAX_PAYLOAD_BYTES");
            // Padding at the end would make the message longer than its reader expects.
            assert!(size_of::<Self>() == size_of::<Header>() + size_of::<T>());
        }
        Self { header: Header { tag: T::TAG, time_ns }, payload }
    }

    #[inline(always)]
    pub fn payload_mut(&mut self) -> &mut T {
        &mut self.payload
    }
}

/// A message of any kind, as user space has copied it out of the buffer.
#[derive(Clone, Debug)]
pub struct AnyMessage {
    header: Header,
    payload: [u8; MAX_PAYLOAD_BYTES],
    payload_length: usize,
}

impl AnyMessage {
    /// Returns `None` if the bytes are too few or too many to be a message.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (header, rest) = bytes.split_at_checked(size_of::<Header>())?;
        let mut payload = [0; MAX_PAYLOAD_BYTES];
        payload.get_mut(..rest.len())?.copy_from_slice(rest);
        let header = bytemuck::pod_read_unaligned(header);
        Some(Self { header, payload, payload_length: rest.len() })
    }

    pub fn tag(&self) -> u64 {
        self.header.tag
    }

    pub fn time_ns(&self) -> u64 {
        self.header.time_ns
    }

    /// Returns `None` unless the message has both the tag and the length of a `T`.
    pub fn payload<T: Payload>(&self) -> Option<T> {
        if self.header.tag != T::TAG {
            return None;
        }
        bytemuck::try_pod_read_unaligned(&self.payload[..self.payload_length]).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::{FenceSignalled, JobTimedOut};
    use crate::maps::FenceId;

    const FENCE: FenceId = FenceId { context: 7, seqno: 9 };

    fn signal_bytes() -> Vec<u8> {
        let message = Message::new(50, FenceSignalled { fence: FENCE });
        [bytemuck::bytes_of(&message.header), bytemuck::bytes_of(&message.payload)].concat()
    }

    #[test]
    fn a_message_is_read_as_it_was_written() {
        let message = AnyMessage::parse(&signal_bytes()).unwrap();
        assert_eq!(message.tag(), FenceSignalled::TAG);
        assert_eq!(message.time_ns(), 50);
        assert_eq!(message.payload::<FenceSignalled>().unwrap().fence, FENCE);
    }

    #[test]
    fn kinds_of_the_same_size_are_told_apart() {
        assert_eq!(size_of::<JobTimedOut>(), size_of::<FenceSignalled>());
        let message = AnyMessage::parse(&signal_bytes()).unwrap();
        assert!(message.payload::<JobTimedOut>().is_none());
    }

    #[test]
    fn a_message_of_the_wrong_length_has_no_payload() {
        let right_length = signal_bytes().len();
        for length in 0..2 * MAX_PAYLOAD_BYTES {
            let mut bytes = signal_bytes();
            bytes.resize(length, 0);
            let signal = AnyMessage::parse(&bytes).and_then(|any| any.payload::<FenceSignalled>());
            assert_eq!(signal.is_some(), length == right_length, "with {length} bytes");
        }
    }
}
