

mod callgrind;
mod dot;
mod flamegraph;
mod pdf;
mod svg;
