//! Line icons on a 16-unit grid.

use yew::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Icon {
    Check,
    Close,
    Compare,
    Copy,
    Down,
    Download,
    Help,
    Minus,
    Open,
    Plus,
    Right,
    Search,
    Share,
    Theme,
    Warning,
}

impl Icon {
    /// Decoration only: the control around it carries the name.
    pub fn html(self) -> Html {
        let path = match self {
            Self::Check => "M3 8.5l3.2 3.2L13 4.5",
            Self::Close => "M4 4l8 8M12 4l-8 8",
            Self::Compare => "M2.5 5h10M10 2.5L12.5 5 10 7.5M13.5 11h-10M6 8.5L3.5 11 6 13.5",
            Self::Copy => "M6 6h7.5v7.5H6zM10 3.5v-1H2.5V10h1",
            Self::Down => "M4.5 6.5L8 10l3.5-3.5",
            Self::Download => "M8 2.5v8M5 7.5l3 3 3-3M3 13.5h10",
            Self::Help => {
                "M8 1.5a6.5 6.5 0 100 13 6.5 6.5 0 000-13M6.2 6.3C6.2 4 9.8 4 9.8 6.3 9.8 7.7 8 7.6 8 9M8 11.3v.1"
            }
            Self::Minus => "M3.5 8h9",
            Self::Open => "M2 12.5v-9h4l1.5 2H14v7z",
            Self::Plus => "M3.5 8h9M8 3.5v9",
            Self::Right => "M6.5 4.5L10 8l-3.5 3.5",
            Self::Search => "M7 2.5a4.5 4.5 0 100 9 4.5 4.5 0 000-9M10.3 10.3l3.2 3.2",
            Self::Share => "M8 10V2.5M5.3 5L8 2.3 10.7 5M3 8.5v5h10v-5",
            Self::Theme => "M13.5 9.5a5.8 5.8 0 11-7-7 4.7 4.7 0 007 7z",
            Self::Warning => "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
        };
        html! { <svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d={path} /></svg> }
    }
}
