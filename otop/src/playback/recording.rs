//! A recording, a folder of them or a trace, told apart by content.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::import;
use crate::model::why::{Analysis, Findings, Question};
use crate::record::archive::{Archive, Bytes};
use crate::sample::{Sample, Text};

/// Where one file of a folder ends and the next begins, this many blocks may be empty.
const MOST_EMPTY_BLOCKS: usize = 2;

/// An open recording or trace. It consists of blocks, each of which is one sample.
#[derive(Default)]
pub struct Recording {
    /// What the user should be told about the whole, a line each.
    pub notes: Vec<Text>,
    content: Content,
    /// The time that each block covers. They are in order and never overlap.
    pub(super) spans: Vec<Range<u64>>,
}

enum Content {
    Stored(Archive),
    Imported(Vec<Arc<Sample>>),
}

impl Default for Content {
    fn default() -> Self {
        Self::Imported(Vec::new())
    }
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message)
}

impl Recording {
    /// Opens a recording, a folder of them, a trace-cmd file or ftrace text.
    /// A trace is read into memory at once, and a recording block by block when needed.
    pub fn open(path: &Path) -> io::Result<Self> {
        if path.is_dir() {
            return Archive::open_folder(path).map(Self::stored);
        }
        let file = File::open(path)?;
        // A pipe has no size, and can be read only once.
        if let Ok(metadata) = file.metadata()
            && metadata.is_file()
        {
            let bytes = Bytes::File(file.try_clone()?);
            if bytes.is_recording()? {
                return Archive::new(vec![bytes]).map(Self::stored);
            }
            import::check_size(metadata.len()).map_err(invalid)?;
        }
        let mut bytes = Vec::new();
        file.take(import::LARGEST_TRACE + 1).read_to_end(&mut bytes)?;
        import::check_size(bytes.len() as u64).map_err(invalid)?;
        Self::from_bytes(bytes)
    }

    /// Opens a recording or a trace that is in memory.
    pub fn from_bytes(bytes: impl Into<Cow<'static, [u8]>>) -> io::Result<Self> {
        let bytes = Bytes::Memory(bytes.into());
        if bytes.is_recording()? {
            return Archive::new(vec![bytes]).map(Self::stored);
        }
        let (samples, notes) = import::read(&bytes.read(0, usize::MAX)?).map_err(invalid)?;
        let spans = samples.iter().map(Sample::span).collect();
        let content = Content::Imported(samples.into_iter().map(Arc::new).collect());
        Ok(Self { notes, content, spans })
    }

    fn stored(archive: Archive) -> Self {
        let mut notes = Vec::new();
        if !archive.is_closed() {
            notes.push(Text::from(
                "the recording was not closed: it is still being written, or its end is missing",
            ));
        }
        let damaged_bytes = archive.damaged_bytes();
        if damaged_bytes > 0 {
            let note =
                format!("{damaged_bytes} damaged bytes were skipped, with whatever they held");
            notes.push(note.into());
        }
        Self { notes, spans: archive.spans(), content: Content::Stored(archive) }
    }

    /// From its start to its end, in nanoseconds on the monotonic clock. Gaps are included.
    pub fn span(&self) -> Range<u64> {
        match (self.spans.first(), self.spans.last()) {
            (Some(first), Some(last)) => first.start..last.end,
            _ => 0..0,
        }
    }

    /// Says who held up whom. It reads only the blocks that the question needs.
    ///
    /// ```
    /// use otop::model::why::Question;
    /// use otop::playback::{DEMO, Recording};
    ///
    /// let findings = Recording::from_bytes(DEMO)?.why(Question::default());
    /// for stall in &findings.stalls {
    ///     println!("{:?} waited {} ns on {}", stall.victim.name, stall.wait_ns, stall.engine);
    /// }
    /// # assert!(!findings.stalls.is_empty());
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn why(&self, question: Question) -> Findings {
        let end_ns = question.span.end.saturating_add(question.look_ahead_ns());
        let needed = self.blocks_in(&(question.span.start..end_ns));
        let mut analysis = Analysis::new(question);
        for note in &self.notes {
            analysis.note(note.clone());
        }
        for index in needed {
            match self.block(index) {
                Some(block) => analysis.add(block),
                None => analysis.note("damaged blocks were left out".into()),
            }
        }
        analysis.finish()
    }

    /// How many blocks it has.
    #[doc(hidden)]
    pub fn blocks(&self) -> usize {
        self.spans.len()
    }

    /// The indexes of the blocks that touch a span.
    #[doc(hidden)]
    pub fn blocks_in(&self, span: &Range<u64>) -> Range<usize> {
        let first = self.spans.partition_point(|block| block.end < span.start);
        let end = self.spans.partition_point(|block| block.start < span.end);
        first..end
    }

    /// Returns `None` if the block is damaged.
    #[doc(hidden)]
    pub fn block(&self, index: usize) -> Option<Arc<Sample>> {
        match &self.content {
            Content::Stored(archive) => archive.read(index).map(Arc::new),
            Content::Imported(samples) => samples.get(index).cloned(),
        }
    }

    /// Whether the recording ends after a block, or has a gap there.
    #[doc(hidden)]
    pub fn breaks_after(&self, index: usize) -> bool {
        let end_ns = self.spans[index].end;
        let following = self.spans[index + 1..].iter().take(MOST_EMPTY_BLOCKS + 1);
        following.take_while(|next| next.start == end_ns).all(Range::is_empty)
    }

    pub(super) fn is_imported(&self) -> bool {
        matches!(self.content, Content::Imported(_))
    }

    pub(super) fn has_marks(&self, index: usize) -> bool {
        match &self.content {
            Content::Stored(archive) => archive.has_marks(index),
            Content::Imported(_) => false,
        }
    }
}
