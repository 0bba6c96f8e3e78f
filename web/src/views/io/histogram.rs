//! A small bar chart of how often values of each size occur.

use stackglass_analysis::view::histogram::Bin;
use stackglass_analysis::words::counted;
use yew::prelude::*;

/// `noun` is what was counted, such as `call`. Without bins it draws nothing.
pub fn histogram(title: &str, noun: &str, bins: &[Bin]) -> Html {
    let (Some(first), Some(last)) = (bins.first(), bins.last()) else { return Html::default() };
    let tallest = bins.iter().map(|bin| bin.count).max().unwrap_or(1) as f64;
    let says = |bin: &Bin| {
        format!("{} from {} to under {}.", counted(bin.count as f64, noun), bin.from, bin.to)
    };
    let column = |bin: &Bin| {
        let height = format!("height:{:.1}%", bin.count as f64 / tallest * 100.0);
        html! { <span data-explain={says(bin)}>if bin.count > 0 { <span ~style={height} /> }</span> }
    };
    let spoken: Vec<_> = bins.iter().filter(|bin| bin.count > 0).map(says).collect();
    html! {
        <figure class="spread">
            <figcaption>{ title }</figcaption>
            <div role="img" aria-label={spoken.join(" ")}>{ for bins.iter().map(column) }</div>
            <p><span>{ &first.from }</span><span>{ &last.to }</span></p>
        </figure>
    }
}
