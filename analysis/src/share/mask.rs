//! Masks the credentials in a whole profile.

use rustc_hash::{FxHashMap, FxHashSet};

use super::credentials::{mask_command, mask_label, mask_span_name, mask_text, mask_unmistakable};
use crate::model::*;

/// Masks what looks like a credential in the command line and wherever that is echoed, and long
/// tokens in the names of requests. The masked text is gone from the profile's tables.
pub fn mask_credentials(profile: &mut Profile) {
    profile.meta = masked_meta(&profile.meta);
    for process in &mut profile.processes {
        process.command = mask_command(&process.command);
    }
    let masked = masked_strings(profile);
    if masked.is_empty() {
        return;
    }
    let mut strings = Strings::default();
    for (index, text) in profile.strings.iter().enumerate() {
        strings.push(masked.get(&StrId::at(index)).map_or(text, String::as_str));
    }
    // Views tell spans and targets apart by their ids, so equal texts need one.
    let mut first = FxHashMap::default();
    let targets =
        profile.io_calls.iter_mut().filter_map(|call| Some(&mut call.target.as_mut()?.name));
    for id in profile.spans.iter_mut().map(|span| &mut span.name).chain(targets) {
        *id = *first.entry(&strings[*id]).or_insert(*id);
    }
    profile.strings = strings;
    profile.type_waits_and_targets();
}

/// Whether [`mask_credentials`] would change anything.
pub fn has_credentials(profile: &Profile) -> bool {
    masked_meta(&profile.meta) != profile.meta
        || profile.processes.iter().any(|it| mask_command(&it.command) != it.command)
        || has_masked_names(profile)
}

/// Whether [`mask_credentials`] would change the name of a span, a thread or a target, or a label
/// of a sample.
pub fn has_masked_names(profile: &Profile) -> bool {
    !masked_strings(profile).is_empty()
}

pub(super) fn masked_meta(meta: &Meta) -> Meta {
    let mut masked = Meta { command: mask_command(&meta.command), ..meta.clone() };
    // The title is the end of the first word, and may begin in the middle of a secret.
    let title = match meta.command.first().zip(masked.command.first()) {
        Some((program, masked)) if meta.title == base_name(program) => base_name(masked),
        _ => &meta.title,
    };
    masked.title = mask_title(title);
    masked.labels.iter_mut().for_each(|(key, value)| *value = mask_label(key, value));
    let changes = || meta.command.iter().zip(&masked.command).filter(|(old, new)| old != new);
    for warning in &mut masked.warnings {
        for text in [&mut warning.text, &mut warning.remedy] {
            *text = text.replace(&meta.command.join(" "), &masked.command.join(" "));
            // A short password such as `a` is in every sentence.
            for (old, new) in changes().filter(|(old, _)| old.len() >= 6) {
                *text = text.replace(old, new);
            }
            *text = mask_unmistakable(text);
        }
    }
    masked
}

/// A profile's or a process's title, which may quote a command. A single word is the name of a
/// program, a thread or a file, however random it looks.
pub fn mask_title(name: &str) -> String {
    if name.contains([' ', '=', ':']) { mask_text(name) } else { mask_unmistakable(name) }
}

/// The strings that change, with their new text.
fn masked_strings(profile: &Profile) -> FxHashMap<StrId, String> {
    let mut masks: FxHashMap<StrId, fn(&str) -> String> = FxHashMap::default();
    let waits = profile.functions.iter().filter(|function| function.kind == FunctionKind::Wait);
    let targets = profile.io_calls.iter().filter_map(|call| Some(call.target?.name));
    for id in waits.map(|wait| wait.name).chain(targets) {
        masks.insert(id, mask_unmistakable);
    }
    for id in profile.threads.iter().flat_map(|thread| [thread.name, thread.process]) {
        masks.insert(id, mask_title);
    }
    for process in &profile.processes {
        masks.insert(process.name, mask_title);
    }
    for span in &profile.spans {
        masks.insert(span.name, mask_span_name);
    }
    let masked = masks.into_iter().map(|(id, mask)| (id, mask(&profile.strings[id])));
    let labels = profile.sample_labels.iter().filter_map(|label| match label.value {
        LabelValue::Text(text) => Some((label.key, text)),
        LabelValue::Number(..) => None,
    });
    let labels = FxHashSet::from_iter(labels).into_iter();
    let labels =
        labels.map(|(key, id)| (id, mask_label(&profile.strings[key], &profile.strings[id])));
    masked.chain(labels).filter(|(id, text)| *text != profile.strings[*id]).collect()
}
