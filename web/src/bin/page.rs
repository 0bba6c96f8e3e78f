fn main() {
    stackglass_web::shell::start();
}
