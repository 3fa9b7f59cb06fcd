//! Following the file that a running job writes its output to, as `tail -f` does.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::patterns::split_lines;
use crate::rights;

pub struct Log {
    file: File,
    /// The start of a line whose end has not been written yet.
    line: Vec<u8>,
}

impl Log {
    pub fn open(path: &Path) -> io::Result<Self> {
        // Without this flag, opening a named pipe would wait for its writer.
        let open = || File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
        let file = rights::as_user(open)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is no plain file: send the job's output to one"));
        }
        Ok(Self { file, line: Vec::new() })
    }

    pub fn skip_to_end(&mut self) -> io::Result<()> {
        self.file.seek(SeekFrom::End(0))?;
        Ok(())
    }

    /// Passes on the lines that have been finished since the last call.
    pub fn read_new_lines(&mut self, on_line: impl Fn(&str)) -> io::Result<()> {
        let length = self.file.metadata()?.len();
        let mut position = self.file.stream_position()?;
        // A file that has shrunk was emptied, and is being written anew.
        if length < position {
            self.file.rewind()?;
            self.line.clear();
            position = 0;
        }
        // The limit keeps a job that writes faster than otop reads from holding it here for ever.
        let mut news = BufReader::new((&self.file).take(length - position));
        loop {
            let bytes = news.fill_buf()?;
            let count = bytes.len();
            if count == 0 {
                return Ok(());
            }
            split_lines(bytes, &mut self.line, &on_line);
            news.consume(count);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::io::Write;

    use super::*;

    fn new_lines(log: &mut Log) -> Vec<String> {
        let lines = RefCell::new(Vec::new());
        log.read_new_lines(|line| lines.borrow_mut().push(line.to_owned())).unwrap();
        lines.into_inner()
    }

    #[test]
    fn each_new_line_comes_once_and_whole_even_after_the_file_is_emptied() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(b"from before\n").unwrap();
        let mut log = Log { file: file.reopen().unwrap(), line: Vec::new() };
        log.skip_to_end().unwrap();

        file.write_all(b"one\ntw").unwrap();
        assert_eq!(new_lines(&mut log), ["one"]);
        file.write_all(b"o\nlost").unwrap();
        assert_eq!(new_lines(&mut log), ["two"]);
        std::fs::write(file.path(), "anew\n").unwrap();
        assert_eq!(new_lines(&mut log), ["anew"]);
    }
}
