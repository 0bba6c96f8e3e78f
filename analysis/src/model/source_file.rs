//! A source file's text, whole or in part.

use std::ops::RangeInclusive;

use super::StrId;

#[derive(Clone, Debug, PartialEq)]
pub struct SourceFile {
    pub path: StrId,
    pub text: Option<String>,
    /// The text may not be what was compiled, so its lines may not match the costs.
    pub changed: bool,
    /// The numbers of the lines that the profile's sender left out, in order and apart. Those
    /// lines are empty in `text`, so that the others keep their numbers.
    pub left_out: Vec<RangeInclusive<u32>>,
}

impl SourceFile {
    pub fn without_text(path: StrId) -> Self {
        Self { path, text: None, changed: false, left_out: Vec::new() }
    }

    pub fn is_left_out(&self, line: u32) -> bool {
        let next = self.left_out.get(self.left_out.partition_point(|lines| *lines.end() < line));
        next.is_some_and(|lines| lines.contains(&line))
    }

    /// Each line from the first on, or `None` for one that is left out.
    pub fn lines(&self) -> impl Iterator<Item = Option<&str>> {
        let text = self.text.as_deref().unwrap_or_default().trim_start_matches('\u{feff}');
        text.lines().zip(1..).map(|(line, number)| (!self.is_left_out(number)).then_some(line))
    }

    /// Replaces the text. `None` is a line that is left out.
    pub fn set_lines(&mut self, lines: impl IntoIterator<Item = Option<impl AsRef<str>>>) {
        let mut text = String::new();
        self.left_out.clear();
        for (line, number) in lines.into_iter().zip(1..) {
            match (line, self.left_out.last_mut()) {
                (Some(line), _) => text += line.as_ref(),
                (None, Some(last)) if last.end() + 1 == number => *last = *last.start()..=number,
                (None, _) => self.left_out.push(number..=number),
            }
            text.push('\n');
        }
        self.text = Some(text);
    }

    /// Whether the two can be the same version of a file: they are as long, and differ in no line
    /// that both have.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let mut pairs = self.lines().zip(other.lines());
        self.lines().count() == other.lines().count()
            && pairs.all(|(own, other)| own.zip(other).is_none_or(|(own, other)| own == other))
    }

    /// Takes what another profile has of the same file, and this one lacks.
    pub fn merge(&mut self, other: &Self) {
        self.changed |= other.changed;
        if self.text.is_none() {
            self.text.clone_from(&other.text);
            self.left_out.clone_from(&other.left_out);
        } else if other.text.is_none() || other.text == self.text {
            // There is nothing to add.
        } else if !self.agrees_with(other) {
            self.changed = true;
        } else if !self.left_out.is_empty() {
            let own = self.clone();
            self.set_lines(own.lines().zip(other.lines()).map(|(own, other)| own.or(other)));
        }
    }
}
