//! Shortens command lines so that those that differ still do.
//!
//! Two jobs of a sweep often differ only in one argument near the end. Cutting the end off would
//! lose just that, so words are left out of the middle.

use unicode_width::UnicodeWidthStr;

use crate::text::command::{place_of_job, without_folder};

/// One command line, and the least of it that tells it from the others.
pub struct Command {
    words: Vec<String>,
    /// For each word, its short form if it must be shown.
    essential: Vec<Option<String>>,
    ellipsis: &'static str,
}

impl Command {
    /// Takes the words of each command line.
    pub fn among(all: &[Vec<String>], ellipsis: &'static str) -> Vec<Self> {
        let jobs: Vec<Option<&str>> = all
            .iter()
            .map(|words| words.get(place_of_job(words)).map(|word| without_folder(word)))
            .collect();
        let mut commands = Vec::new();
        for (words, job) in all.iter().zip(&jobs) {
            let rivals = all.iter().zip(&jobs).filter(|(_, its_job)| *its_job == job);
            commands.push(Self::new(words, rivals.map(|(rival, _)| rival), ellipsis));
        }
        commands
    }

    fn new<'a>(
        words: &[String],
        rivals: impl Iterator<Item = &'a Vec<String>>,
        ellipsis: &'static str,
    ) -> Self {
        // For each word, the first byte at which it differs from some rival's.
        let mut differences: Vec<Option<usize>> = vec![None; words.len()];
        for rival in rivals {
            let place = words.iter().zip(rival).take_while(|(own, theirs)| own == theirs).count();
            let Some(own) = words.get(place) else { continue };
            let theirs = rival.get(place).map_or("", String::as_str);
            let byte = own.bytes().zip(theirs.bytes()).take_while(|(a, b)| a == b).count();
            differences[place] = Some(differences[place].map_or(byte, |earlier| earlier.min(byte)));
        }

        let mut essential = vec![None; words.len()];
        let job = place_of_job(words);
        if let Some(word) = words.get(job) {
            essential[job] = Some(without_folder(word).to_owned());
        }
        for (place, byte) in differences.into_iter().enumerate() {
            let Some(byte) = byte else { continue };
            essential[place] = Some(without_common_folders(&words[place], byte, ellipsis));
            // A value says little without its option.
            if place > 0 && words[place - 1].starts_with('-') && !words[place].starts_with('-') {
                essential[place - 1].get_or_insert_with(|| words[place - 1].clone());
            }
        }
        Self { words: words.to_vec(), essential, ellipsis }
    }

    /// The room that its shortest form takes.
    pub fn least_width(&self) -> usize {
        self.join(&self.essential).width().min(self.words.join(" ").width())
    }

    /// As much of it as fits. The result is wider than `width` if not even the least does.
    pub fn within(&self, width: usize) -> String {
        let whole = self.words.join(" ");
        if whole.width() <= width.max(self.least_width()) {
            return whole;
        }
        let mut shown = self.essential.clone();
        for (place, word) in self.words.iter().enumerate() {
            if shown[place].is_some() {
                continue;
            }
            shown[place] = Some(word.clone());
            if self.join(&shown).width() > width {
                shown[place] = None;
                // An option would seem to have the next value that is shown.
                if place > 0
                    && self.essential[place - 1].is_none()
                    && self.words[place - 1].starts_with('-')
                {
                    shown[place - 1] = None;
                }
                break;
            }
        }
        self.join(&shown)
    }

    /// Puts an ellipsis in place of each run of words that are left out. The interpreter before a
    /// script goes without one.
    fn join(&self, shown: &[Option<String>]) -> String {
        let mut parts: Vec<&str> = Vec::new();
        for word in shown.iter().skip_while(|word| word.is_none()) {
            match word {
                Some(word) => parts.push(word),
                None if parts.last() == Some(&self.ellipsis) => {}
                None => parts.push(self.ellipsis),
            }
        }
        parts.join(" ")
    }
}

/// Leaves out the folders before the byte at which a path differs from another.
fn without_common_folders(word: &str, byte: usize, ellipsis: &str) -> String {
    let common = &word[..word.floor_char_boundary(byte)];
    let path_start = common.find('=').map_or(0, |equals| equals + 1);
    match common.rfind('/') {
        Some(slash) if slash > path_start + ellipsis.width() => {
            format!("{}{ellipsis}{}", &word[..path_start], &word[slash..])
        }
        _ => word.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shortened(lines: &[&str], width: usize) -> Vec<String> {
        let all: Vec<Vec<String>> =
            lines.iter().map(|line| line.split(' ').map(String::from).collect()).collect();
        Command::among(&all, "…").iter().map(|command| command.within(width)).collect()
    }

    #[test]
    fn the_argument_that_differs_stays() {
        let sweep = [
            "python src/train.py --model llama --epochs 3 --seed 1 --log",
            "python src/train.py --model llama --epochs 3 --seed 2 --log",
        ];
        assert_eq!(shortened(&sweep, 80), sweep);
        assert_eq!(shortened(&sweep, 50)[1], "python train.py --model llama … --seed 2 …");
        assert_eq!(shortened(&sweep, 0), ["train.py … --seed 1 …", "train.py … --seed 2 …"]);
    }

    #[test]
    fn a_path_keeps_the_folder_that_differs() {
        let configs =
            ["python t.py --config=/data/exp/ä/c.yaml", "python t.py --config=/data/exp/ö/c.yaml"];
        assert_eq!(
            shortened(&configs, 0),
            ["t.py --config=…/ä/c.yaml", "t.py --config=…/ö/c.yaml"]
        );
        let scripts =
            ["python /home/ann/t.py", "python /home/bob/t.py", "python /home/bob/eval.py -v"];
        assert_eq!(shortened(&scripts, 0), ["…/ann/t.py", "…/bob/t.py", "eval.py …"]);
    }
}
