//! Gives the open profile the text of source files that the user drops.

use std::cell::RefCell;

use serde::{Deserialize, Serialize};
use stackglass_analysis::explorer::Session;
use stackglass_analysis::listing::closest_path;
use stackglass_analysis::model::FileId;
use stackglass_analysis::share::is_source_code;
use wasm_bindgen_futures::JsFuture;
use web_sys::File;

use crate::protocol::{Question, Questions};
use crate::{app, browser};

const LARGEST_SOURCE: f64 = (16 << 20) as f64;
const NOT_USED: &str = "That source was not used";

pub(super) fn questions(questions: &mut Questions) {
    questions.add::<WhichFit>();
    questions.add::<SetTexts>();
}

/// Takes the dropped files that are source text of the open profile, each with its path inside
/// the dropped folder.
pub(crate) async fn add_sources(files: Vec<(String, File)>) {
    if let Err(cause) = add(files).await {
        app::complain(NOT_USED, cause);
    }
}

async fn add(files: Vec<(String, File)>) -> Result<(), String> {
    let fitting = app::ask(WhichFit(files.iter().map(|(path, _)| path.clone()).collect())).await?;
    if fitting.is_empty() {
        return Err("The profile already has this source, as it was when it was recorded.".into());
    }
    let mut texts = Vec::new();
    for (id, index) in fitting {
        let (path, file) = &files[index];
        if file.size() > LARGEST_SOURCE {
            app::complain(NOT_USED, format!("{path} is larger than the limit of 16 MiB."));
            continue;
        }
        let text = JsFuture::from(file.text())
            .await
            .map_err(|error| format!("{path}: {}", browser::reason(error)))?;
        texts.extend(text.as_string().map(|text| (id, text)));
    }
    app::ask(SetTexts(texts)).await?;
    app::profile_edited();
    browser::announce("The source was added.");
    Ok(())
}

/// For each of the profile's files that needs text, the index of the path that is most like its.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct WhichFit(Vec<String>);

thread_local! {
    /// In the worker: the files whose text came from a drop, which a later drop may correct.
    static DROPPED: RefCell<Vec<FileId>> = RefCell::default();
}

impl Question for WhichFit {
    type Answer = Vec<(FileId, usize)>;

    fn answer(self, session: &mut Session) -> Result<Self::Answer, String> {
        let selection = session.selection();
        let profile = selection.profile();
        let was_dropped = |id| DROPPED.with_borrow(|dropped| dropped.contains(&id));
        let open = profile.files.entries().filter(|&(id, file)| {
            let is_whole = file.text.is_some() && file.left_out.is_empty();
            !is_whole || file.changed || was_dropped(id)
        });
        // A profile can name any file, and a project's folder has its configuration in it.
        let is_meant =
            |path: &str| !path.trim_start_matches('/').contains('/') || is_source_code(path);
        let fitting = open.filter_map(|(id, _)| {
            Some((id, closest_path(profile.file_path(id), self.0.iter().map(String::as_str))?))
        });
        Ok(fitting.filter(|&(_, index)| is_meant(&self.0[index])).collect())
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct SetTexts(Vec<(FileId, String)>);

impl Question for SetTexts {
    type Answer = ();

    fn answer(self, session: &mut Session) -> Result<(), String> {
        DROPPED.with_borrow_mut(|dropped| dropped.extend(self.0.iter().map(|&(id, _)| id)));
        session.edit(|profile| {
            for (id, text) in self.0 {
                let file = &mut profile.files[id];
                file.changed &= file.text.as_ref() == Some(&text);
                file.text = Some(text);
                file.left_out.clear();
            }
        })
    }
}
