//! `--live`: the routes by which the page's live bar drives a recording.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use bytes::Bytes;
use serde::Serialize;
use stackglass_analysis::glass;
use stackglass_analysis::model::{Profile, Warning, WarningKind};
use tokio::sync::oneshot;

use stackglass_host::view::{Content, Viewer};

/// A page that has asked this recently is open, and is waited for this long at the end.
const ATTENTION: Duration = Duration::from_secs(10);

pub enum Command {
    Pause(bool),
    Snapshot(oneshot::Sender<Profile>),
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "lowercase")]
enum Phase {
    Recording,
    #[default]
    Paused,
    Ended,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Status {
    phase: Phase,
    /// In nanoseconds.
    recorded: u64,
}

#[derive(Default)]
struct Board {
    status: Status,
    last_asked: Option<Instant>,
    /// The whole recording, once it has ended.
    whole: Option<Bytes>,
    whole_is_shown: bool,
}

struct Shared {
    commands: Sender<Command>,
    board: Mutex<Board>,
    shown: Condvar,
}

impl Shared {
    fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Live {
    pub viewer: Viewer,
    commands: Receiver<Command>,
    shared: Arc<Shared>,
    reported: Instant,
    pub last_saved: LastSaved,
}

impl Live {
    pub fn start(name: &str) -> Result<Self> {
        let (sender, commands) = mpsc::channel();
        let shared =
            Arc::new(Shared { commands: sender, board: <_>::default(), shown: Condvar::new() });
        let pause = |paused| {
            post(async move |shared: State<Arc<Shared>>| {
                let _ = shared.commands.send(Command::Pause(paused));
                StatusCode::NO_CONTENT
            })
        };
        let routes = Router::new()
            .route("/status", get(status))
            .route("/profile", get(profile))
            .route("/start", pause(false))
            .route("/stop", pause(true))
            .with_state(shared.clone());
        let viewer = Viewer::start(Content::Live { name: name.into(), routes }, 0)?;
        Ok(Self {
            viewer,
            commands,
            shared,
            reported: Instant::now(),
            last_saved: LastSaved::default(),
        })
    }

    /// Tells the page whether the recording is paused, and returns what it wants, if anything.
    pub fn exchange(&mut self, is_paused: bool) -> Option<Command> {
        let since = std::mem::replace(&mut self.reported, Instant::now());
        let status = &mut self.shared.board().status;
        if let Phase::Recording = status.phase {
            status.recorded += (self.reported - since).as_nanos() as u64;
        }
        status.phase = if is_paused { Phase::Paused } else { Phase::Recording };
        self.commands.try_recv().ok()
    }

    /// Returns once an open page has asked for the whole recording.
    pub fn end(self, whole: &Profile) -> Result<Viewer> {
        let mut glass = Vec::new();
        glass::write(&self.last_saved.followed_by(whole.clone()), &mut glass)?;
        let mut board = self.shared.board();
        (board.whole, board.status.phase) = (Some(glass.into()), Phase::Ended);
        drop(self.commands);
        let is_awaited = |board: &mut Board| {
            !board.whole_is_shown
                && board.last_asked.is_some_and(|asked| asked.elapsed() < ATTENTION)
        };
        drop(self.shared.shown.wait_timeout_while(board, ATTENTION, is_awaited));
        Ok(self.viewer)
    }
}

/// The stretch that a series saved last. The recorder forgets it, and the page goes on showing it.
#[derive(Default)]
pub struct LastSaved(Option<Profile>);

impl LastSaved {
    pub fn replace(&mut self, saved: Profile) {
        if !saved.samples.stack.is_empty() {
            self.0 = Some(saved);
        }
    }

    pub fn followed_by(&self, unsaved: Profile) -> Profile {
        let Some(saved) = &self.0 else { return unsaved };
        let mut both = Profile::merge(vec![saved.clone(), unsaved.clone()]).unwrap_or(unsaved);
        both.meta.warnings.push(Warning {
            kind: WarningKind::Other,
            text: "This is the stretch that was saved last, and what was recorded after it.".into(),
            remedy: "The files of the series have the earlier ones.".into(),
        });
        both
    }
}

async fn status(State(shared): State<Arc<Shared>>) -> Json<Status> {
    let mut board = shared.board();
    board.last_asked = Some(Instant::now());
    Json(board.status)
}

async fn profile(State(shared): State<Arc<Shared>>) -> Result<Bytes, StatusCode> {
    if let board = &mut *shared.board()
        && let Some(whole) = board.whole.clone()
    {
        board.whole_is_shown = true;
        shared.shown.notify_all();
        return Ok(whole);
    }
    let (reply, snapshot) = oneshot::channel();
    let _ = shared.commands.send(Command::Snapshot(reply));
    // The recording has ended meanwhile, and the page will ask again.
    let profile = snapshot.await.map_err(|_| StatusCode::CONFLICT)?;
    let pack = move || {
        let mut glass = Vec::new();
        glass::write(&profile, &mut glass).ok().map(|()| glass.into())
    };
    tokio::task::spawn_blocking(pack).await.ok().flatten().ok_or(StatusCode::INTERNAL_SERVER_ERROR)
}
