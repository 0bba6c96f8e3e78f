//! Reads files in slices, so that none is ever held whole.

use std::io::{self, BufReader, Read};
use std::ops::Deref;

use js_sys::{Array, ArrayBuffer, Uint8Array};
use stackglass_analysis::explorer::Session;
use stackglass_analysis::explorer::given::{GivenFile, GivenFiles, Role, Usage};
use stackglass_analysis::explorer::outline::Outline;
use stackglass_analysis::import::{self, FileSet, OpenOptions};
use stackglass_analysis::model::{Profile, base_name};
use wasm_bindgen::{JsCast, JsValue};
use web_sys::{File, FileReaderSync};

use crate::browser;
use crate::protocol::{LARGEST_INPUT, Opening, Reply};
use crate::read_ahead::{PIECE, Ring};

/// Each read is a round trip to the browser's process, so slices are large.
const SLICE: u64 = 16 << 20;
/// Each report of progress has the page paint.
const PROGRESS_STEP: u64 = 8 << 20;

pub(super) fn open(
    files: &[Input],
    opening: &Opening,
) -> Result<(Session, Outline, Usage), String> {
    let (profiles, rest) = files.split_at(opening.profiles);
    let (baselines, others) = rest.split_at(opening.baselines);
    let describe = |(index, (file, &role)): (usize, (&Input, &Role))| GivenFile {
        path: file.name(),
        size: file.size() as u64,
        modified: file.last_modified(),
        role,
        is_new: index >= opening.earlier,
    };
    let described: Vec<_> = others.iter().zip(&opening.roles).enumerate().map(describe).collect();
    let read = |index: usize| {
        others[index].read(0, others[index].size() as u64).ok().map(|bytes| bytes.to_vec())
    };
    let given = GivenFiles::new(&described, &read);

    let mut opener = Opener { given: &given, read: 0, missing: Vec::new() };
    let mut profile = opener.merged(profiles)?;
    let mut baseline = (!baselines.is_empty()).then(|| opener.merged(baselines)).transpose()?;
    let written =
        |files: &[Input]| files.iter().map(|file| file.last_modified()).fold(0.0, f64::max);
    given.attach(
        (&mut profile, written(profiles)),
        baseline.as_mut().map(|it| (it, written(baselines))),
    );

    let names = (name(profiles, &profile), baseline.as_ref().map(|it| name(baselines, it)));
    let session = Session::new(profile, baseline);
    let outline = Outline::of(&session, names.0, names.1, opener.missing);
    Ok((session, outline, given.usage()))
}

fn name(files: &[Input], profile: &Profile) -> String {
    let first = [files[0].name(), profile.meta.title.clone()].into_iter().find(|n| !n.is_empty());
    let first = first.unwrap_or_else(|| "profile".into());
    match files.len() {
        1 => first,
        count => format!("{first} and {} more", count - 1),
    }
}

struct Opener<'a> {
    given: &'a GivenFiles<'a>,
    /// The size of the files that are done.
    read: u64,
    missing: Vec<String>,
}

impl Opener<'_> {
    fn merged(&mut self, files: &[Input]) -> Result<Profile, String> {
        let mut set = FileSet::default();
        files.iter().try_for_each(|file| self.one(file, &mut set))?;
        set.merge().map_err(|error| error.to_string())
    }

    fn one(&mut self, file: &Input, set: &mut FileSet) -> Result<(), String> {
        let mut options = OpenOptions::default();
        (options.limit, options.size) = (LARGEST_INPUT, file.size() as usize);
        options.name = file.name();
        let given = self.given;
        options.binaries = Box::new(move |wanted| given.binary(wanted));
        let unread = Uint8Array::new_with_length(0);
        let slices = Slices { file, ring: file.ring.as_ref(), at: 0, before: self.read, unread };
        // Browsers copy out of shared memory a byte at a time unless both ends are aligned, as this is.
        let slices = BufReader::with_capacity(PIECE as usize, slices);
        let opened =
            options.admit(file.size() as u64).and_then(|()| import::open(slices, &mut options));
        self.read += file.size() as u64;
        self.missing.extend(options.missing.iter().map(|wanted| base_name(&wanted.path).into()));
        set.add(opened, &mut options).map_err(|error| match file.name() {
            name if name.is_empty() => error.to_string(),
            name => format!("{name}: {error}"),
        })
    }
}

pub(super) struct Input {
    file: File,
    /// All of it, where this worker may not be able to read the file.
    bytes: Option<ArrayBuffer>,
    /// Where the page puts it, if the page reads ahead.
    ring: Option<Ring>,
}

impl From<JsValue> for Input {
    fn from(attached: JsValue) -> Self {
        let parts: Array = attached.unchecked_into();
        Self {
            file: parts.get(0).unchecked_into(),
            bytes: parts.get(1).dyn_into().ok(),
            ring: Some(parts.get(2)).filter(JsValue::is_object).as_ref().map(Ring::new),
        }
    }
}

impl Deref for Input {
    type Target = File;

    fn deref(&self) -> &File {
        &self.file
    }
}

impl Input {
    fn read(&self, start: u64, end: u64) -> io::Result<Uint8Array> {
        let buffer = match &self.bytes {
            Some(bytes) => bytes.slice_with_end(start as u32, end as u32),
            None => (self.file.slice_with_f64_and_f64(start as f64, end as f64))
                .and_then(|slice| FileReaderSync::new()?.read_as_array_buffer(&slice))
                .map_err(unreadable)?,
        };
        Ok(Uint8Array::new(&buffer))
    }
}

fn unreadable(error: JsValue) -> io::Error {
    io::Error::other(format!("it may have changed or moved ({})", browser::reason(error)))
}

struct Slices<'a> {
    file: &'a Input,
    /// Where the bytes come from, for as long as the page reads ahead.
    ring: Option<&'a Ring>,
    at: u64,
    before: u64,
    /// What is left of the slice that ends at `at`.
    unread: Uint8Array,
}

impl Read for Slices<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(length) = self.ring.and_then(|ring| ring.take(self.at as u32, buffer)) {
            self.at += u64::from(length);
            if self.at % PROGRESS_STEP < u64::from(length) {
                super::reply(&Reply::Read(self.before + self.at), None);
            }
            return Ok(length as usize);
        }
        self.ring = None;
        if self.unread.length() == 0 {
            // The collector would let several slices pile up.
            let _ = self.unread.buffer().transfer_with_length(0);
            super::reply(&Reply::Read(self.before + self.at), None);
            self.unread = self.file.read(self.at, self.at + SLICE)?;
            self.at += u64::from(self.unread.length());
        }
        let length = self.unread.length().min(buffer.len() as u32);
        self.unread.subarray(0, length).copy_to(&mut buffer[..length as usize]);
        self.unread = self.unread.subarray(length, self.unread.length());
        Ok(length as usize)
    }
}
