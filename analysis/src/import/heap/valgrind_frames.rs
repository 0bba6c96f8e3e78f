//! The frames of Massif and DHAT, which Valgrind writes as text.

use crate::import::frames;
use crate::model::*;

/// One of these, where the Rust crate `dhat` adds a column to the line:
///
/// ```text
/// 0x10920B: load(int) (table.cpp:13)
/// 0x48FA7B9: ??? (in /usr/lib/libstdc++.so.6)
/// 0x4005F1: ???
/// ```
pub(super) struct Frame {
    address: u64,
    location: Location,
}

impl Frame {
    pub fn parse(builder: &mut ProfileBuilder, text: &str) -> Self {
        let addressed = text.strip_prefix("0x").and_then(|rest| rest.split_once(": "));
        let addressed =
            addressed.and_then(|(at, rest)| Some((u64::from_str_radix(at, 16).ok()?, rest)));
        let (address, text) = addressed.unwrap_or((0, text));
        let library = text.strip_suffix(')').and_then(|text| text.split_once(" (in "));
        let (name, path, line) = match library {
            Some((name, _)) => (name, "", 0),
            None => source(text).unwrap_or((text, "", 0)),
        };
        let library = library.map(|(_, path)| builder.library(path, &[]));
        let function = match name {
            // The address is that in the process, and the file does not say where libraries lay.
            "???" => {
                let place = library.map(|library| format!(" in {}", builder.library_name(library)));
                let name = builder.string(&format!("{address:#x}{}", place.unwrap_or_default()));
                Function { kind: FunctionKind::Unnamed, ..Function::named(name) }
            }
            _ => frames::in_source(builder, name, if path == "???" { "" } else { path }),
        };
        Self { address, location: frames::at_line(builder, Function { library, ..function }, line) }
    }

    /// The stack of `frames`, which are outermost first. An inlined function has its caller's address,
    /// and so has a function that calls itself.
    pub fn stack<'f>(
        builder: &mut ProfileBuilder,
        frames: impl Iterator<Item = &'f Self>,
    ) -> StackId {
        let (mut stack, mut caller) = (None, None::<&Self>);
        for frame in frames {
            let inlined = caller.is_some_and(|caller| {
                (frame.address != 0 && caller.address == frame.address)
                    && caller.location.function != frame.location.function
            });
            let location = builder.location(Location { inlined, ..frame.location });
            (stack, caller) = (Some(builder.stack(stack, location)), Some(frame));
        }
        stack.unwrap_or_else(|| super::no_stack(builder))
    }
}

/// The name, the path and the line of `NAME (PATH:LINE)`.
fn source(text: &str) -> Option<(&str, &str, u32)> {
    let (name, place) = text.strip_suffix(')')?.rsplit_once(" (")?;
    let numbered = |place| {
        let (before, number) = str::rsplit_once(place, ':')?;
        Some((before, number.parse().ok()?))
    };
    let (path, line) = numbered(place)?;
    let (path, line) = numbered(path).unwrap_or((path, line));
    Some((name, path, line))
}
