//! Starts the page.

fn main() {
    stackglass_web::shell::start();
}
