fn main() {
    stackglass_web::worker::start();
}
