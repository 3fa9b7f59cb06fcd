//! Finding a struct member's offset in the kernel's type information. aya does
//! not expose members, and cannot read a module's split BTF.

const MAGIC: u16 = 0xeb9f;
const HEADER_BYTES: usize = 24;
const RECORD_WORDS: usize = 3;
/// No real type nests this deep; a damaged one might for ever.
const DEEPEST_NESTING: usize = 16;

const KIND_STRUCT: u32 = 4;
const KIND_UNION: u32 = 5;
const KIND_ENUM: u32 = 6;
/// typedef, volatile, const, restrict and type tags: other names for a type.
const ALIAS_KINDS: [u32; 5] = [8, 9, 10, 11, 18];

/// One file's types. A module's continue the numbering of vmlinux's.
pub struct Btf<'a> {
    base: Option<&'a Btf<'a>>,
    types: &'a [[u8; 4]],
    strings: &'a [u8],
    /// Where each type's record starts in `types`.
    starts: Vec<u32>,
    /// The same for the structs and enums alone, which are looked for by name.
    compounds: Vec<u32>,
}

#[derive(Clone, Copy)]
struct Type<'a> {
    words: &'a [[u8; 4]],
}

impl<'a> Type<'a> {
    fn word(self, index: usize) -> u32 {
        self.words.get(index).map_or(0, |word| u32::from_ne_bytes(*word))
    }

    fn kind(self) -> u32 {
        self.word(1) >> 24 & 0x1f
    }

    fn count(self) -> usize {
        (self.word(1) & 0xffff) as usize
    }

    fn length(self) -> Option<usize> {
        let extra = match self.kind() {
            2 | 7..=12 | 16 | 18 => 0,
            1 | 14 | 17 => 1,
            3 => 3,
            KIND_ENUM | 13 => 2 * self.count(),
            KIND_STRUCT | KIND_UNION | 15 | 19 => 3 * self.count(),
            _ => return None,
        };
        Some(RECORD_WORDS + extra)
    }

    /// Each member's name, type and offset in bits.
    fn members(self) -> impl Iterator<Item = (u32, u32, u32)> + 'a {
        let count = if matches!(self.kind(), KIND_STRUCT | KIND_UNION) { self.count() } else { 0 };
        (0..count).map(move |index| {
            let at = RECORD_WORDS + 3 * index;
            // With bitfields, the top byte holds the member's width.
            (self.word(at), self.word(at + 1), self.word(at + 2) & 0x00ff_ffff)
        })
    }
}

impl<'a> Btf<'a> {
    pub fn parse(bytes: &'a [u8], base: Option<&'a Btf<'a>>) -> Option<Self> {
        let header = Type { words: bytes.as_chunks().0 };
        if bytes.len() < HEADER_BYTES || !bytes.starts_with(&MAGIC.to_ne_bytes()) {
            return None;
        }
        let section = |index| {
            let body = bytes.get(header.word(1) as usize..)?;
            body.get(header.word(index) as usize..)?.get(..header.word(index + 1) as usize)
        };
        let (types, strings) = (section(2)?.as_chunks().0, section(4)?);
        let (mut starts, mut compounds, mut at) = (Vec::new(), Vec::new(), 0);
        while at < types.len() {
            starts.push(at as u32);
            let own = Type { words: &types[at..] };
            compounds.extend(matches!(own.kind(), KIND_STRUCT | KIND_ENUM).then_some(at as u32));
            at += own.length()?;
        }
        Some(Self { base, types, strings, starts, compounds })
    }

    /// The offset in bytes of a path such as `drm_sched_fence.finished.error`.
    pub fn offset(&self, path: &str) -> Option<u32> {
        let (name, members) = path.split_once('.')?;
        self.named(KIND_STRUCT, name).into_iter().find_map(|root| {
            let step = |(outer, bits): (Type<'a>, u32), member| {
                let (inner, more) = self.member(outer, member, DEEPEST_NESTING)?;
                Some((inner, bits.checked_add(more)?))
            };
            members.split('.').try_fold((root, 0), step).map(|(_, bits)| bits / 8)
        })
    }

    /// The value of a path such as `dma_fence_flag_bits.DMA_FENCE_FLAG_SIGNALED_BIT`.
    pub fn constant(&self, path: &str) -> Option<u32> {
        let (name, member) = path.split_once('.')?;
        self.named(KIND_ENUM, name).into_iter().find_map(|found| {
            let mut places = (0..found.count()).map(|index| RECORD_WORDS + 2 * index);
            places.find(|&at| self.is_named(found.word(at), member)).map(|at| found.word(at + 1))
        })
    }

    fn named(&self, kind: u32, name: &str) -> Vec<Type<'a>> {
        let types = self.compounds.iter().map(|&at| Type { words: &self.types[at as usize..] });
        let own: Vec<_> =
            types.filter(|t| t.kind() == kind && self.is_named(t.word(0), name)).collect();
        match self.base {
            Some(base) if own.is_empty() => base.named(kind, name),
            _ => own,
        }
    }

    /// Looks inside anonymous structs and unions too.
    fn member(&self, outer: Type<'a>, name: &str, depth: usize) -> Option<(Type<'a>, u32)> {
        outer.members().find_map(|(member, id, bits)| {
            if self.is_named(member, name) {
                return Some((self.resolve(id)?, bits));
            }
            let inner = self.resolve(id).filter(|_| member == 0 && depth > 0)?;
            self.member(inner, name, depth - 1).map(|(found, more)| (found, bits + more))
        })
    }

    fn resolve(&self, id: u32) -> Option<Type<'a>> {
        std::iter::successors(self.by_id(id), |alias| self.by_id(alias.word(2)))
            .take(DEEPEST_NESTING)
            .find(|found| !ALIAS_KINDS.contains(&found.kind()))
    }

    fn by_id(&self, id: u32) -> Option<Type<'a>> {
        let first = self.base.map_or(0, |base| base.starts.len()) + 1;
        match (id as usize).checked_sub(first) {
            Some(index) => Some(Type { words: &self.types[*self.starts.get(index)? as usize..] }),
            None => self.base?.by_id(id),
        }
    }

    fn is_named(&self, offset: u32, name: &str) -> bool {
        let first = self.base.map_or(0, |base| base.strings.len());
        match (offset as usize).checked_sub(first) {
            Some(at) => (self.strings.get(at..))
                .and_then(|rest| rest.strip_prefix(name.as_bytes()))
                .is_some_and(|rest| rest.first() == Some(&0)),
            None => self.base.is_some_and(|base| base.is_named(offset, name)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(types: &[u32], strings: &[u8]) -> Vec<u8> {
        let length = 4 * types.len() as u32;
        let header = [0x0001_eb9f, 24, 0, length, length, strings.len() as u32];
        [bytemuck::cast_slice(&header), bytemuck::cast_slice(types), strings].concat()
    }

    /// `int; struct fence { int flags; int error; }; typedef struct fence fence_t;`
    fn kernel() -> Vec<u8> {
        let int = [0, 1 << 24, 4, 32];
        let fence = [1, 4 << 24 | 2, 8, 7, 1, 0, 13, 1, 32];
        file(&[&int[..], &fence, &[0, 8 << 24, 2]].concat(), b"\0fence\0flags\0error\0")
    }

    /// `struct job { int flags; union { fence_t done; }; }`
    fn module() -> Vec<u8> {
        let union = [0, 5 << 24 | 1, 8, 23, 3, 0];
        let job = [19, 4 << 24 | 2, 16, 7, 1, 0, 0, 4, 64];
        file(&[&union[..], &job].concat(), b"job\0done\0")
    }

    #[test]
    fn a_path_leads_through_unions_and_typedefs_into_the_base() {
        let (kernel, module) = (kernel(), module());
        let base = Btf::parse(&kernel, None).unwrap();
        let btf = Btf::parse(&module, Some(&base)).unwrap();
        assert_eq!(btf.offset("job.done.error"), Some(12));
        assert_eq!(btf.offset("fence.error"), Some(4));
        assert_eq!(btf.offset("job.error"), None);
        assert_eq!(btf.offset("jo.flags"), None);
    }

    #[test]
    fn a_cut_file_is_refused_and_a_changed_one_is_survived() {
        let kernel = kernel();
        for at in 0..kernel.len() {
            assert!(Btf::parse(&kernel[..at], None).is_none());
            for byte in [0, 2, 3, 0xff] {
                let mut changed = kernel.clone();
                changed[at] = byte;
                let found = Btf::parse(&changed, None).and_then(|btf| btf.offset("fence.none"));
                assert_eq!(found, None);
            }
        }
    }
}
