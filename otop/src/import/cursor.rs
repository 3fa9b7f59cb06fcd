//! Reading the bytes of a trace-cmd file, which may be in either byte order.

#[derive(Clone, Copy, PartialEq)]
pub enum ByteOrder {
    Little,
    Big,
}

/// A position in some bytes. Every read advances the position, and returns `None` if too few bytes
/// are left.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    bytes: &'a [u8],
    position: usize,
    pub order: ByteOrder,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8], order: ByteOrder) -> Self {
        Self { bytes, position: 0, order }
    }

    /// A cursor over other bytes that have the same byte order.
    pub fn over<'b>(&self, bytes: &'b [u8]) -> Cursor<'b> {
        Cursor::new(bytes, self.order)
    }

    /// A cursor at an offset from the start of the same bytes.
    pub fn at(self, offset: u64) -> Option<Self> {
        if offset > self.bytes.len() as u64 {
            return None;
        }
        Some(Self { position: offset as usize, ..self })
    }

    /// The bytes that have not been read yet.
    pub fn rest(&self) -> &'a [u8] {
        &self.bytes[self.position..]
    }

    pub fn take(&mut self, length: u64) -> Option<&'a [u8]> {
        let taken = self.rest().get(..usize::try_from(length).ok()?)?;
        self.position += taken.len();
        Some(taken)
    }

    /// Reads an unsigned number of `size` bytes.
    pub fn number(&mut self, size: u64) -> Option<u64> {
        let bytes = self.take(size)?.iter();
        let append = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
        match self.order {
            ByteOrder::Big => Some(bytes.fold(0, append)),
            ByteOrder::Little => Some(bytes.rfold(0, append)),
        }
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.number(2).map(|number| number as u16)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.number(4).map(|number| number as u32)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.number(8)
    }

    /// Reads a length as a `u32`, and then that many bytes.
    pub fn sized_by_u32(&mut self) -> Option<&'a [u8]> {
        let length = self.u32()?;
        self.take(length.into())
    }

    /// Reads a length as a `u64`, and then that many bytes.
    pub fn sized_by_u64(&mut self) -> Option<&'a [u8]> {
        let length = self.u64()?;
        self.take(length)
    }

    /// Reads a string that ends with a zero, and returns it without the zero.
    pub fn string(&mut self) -> Option<&'a [u8]> {
        let rest = self.rest();
        let length = rest.iter().position(|&byte| byte == 0)?;
        self.position += length + 1;
        Some(&rest[..length])
    }
}
