//! Names Java methods from what a class file says of them, for recordings and JFR files alike.
//!
//! Class names and descriptors are those of chapter 4 of the JVM's specification.

/// Whether `path` is that of a source file in one of the JVM's languages.
pub fn is_source(path: &str) -> bool {
    const ENDINGS: [&str; 7] = ["java", "kt", "kts", "scala", "groovy", "clj", "cljc"];
    path.rsplit_once('.').is_some_and(|it| ENDINGS.contains(&it.1))
}

/// `com.shop.Cart.total(int, String[])`, for the class `com/shop/Cart`. The parameters tell
/// overloads apart.
pub fn method(class: &str, name: &str, descriptor: &str) -> String {
    let class = without_load_address(class).replace('/', ".");
    format!("{class}.{name}({})", parameters(descriptor).join(", "))
}

/// `com/shop` for `com/shop/Cart`. It is empty for a class that has no package.
pub fn package(class: &str) -> &str {
    without_load_address(class).rsplit_once('/').map_or("", |(package, _)| package)
}

/// What stands for the library of a class whose jar is not known: `com.shop`.
pub fn package_name(class: &str) -> String {
    match package(class) {
        "" => "default package".into(),
        package => package.replace('/', "."),
    }
}

/// Whether the JVM generated the class only to pass calls on, to a lambda or through a method
/// handle. Java's own stack traces leave such frames out.
pub fn only_forwards_calls(class: &str) -> bool {
    class.contains("$$Lambda")
        || class
            .strip_prefix("java/lang/invoke/")
            .is_some_and(|name| name.starts_with("LambdaForm$") || name.ends_with("$Holder"))
}

/// The JVM appends an address or a hash to the name of a hidden class. It differs in every run.
fn without_load_address(mut class: &str) -> &str {
    // No part of a declared name starts with a digit.
    while let Some((before, suffix)) = class.rsplit_once(['+', '/', '.'])
        && suffix.starts_with(|first: char| first.is_ascii_digit())
        && suffix.trim_start_matches("0x").bytes().all(|byte| byte.is_ascii_hexdigit())
    {
        class = before;
    }
    class
}

/// The types of the parameters, without their packages.
fn parameters(descriptor: &str) -> Vec<String> {
    let (mut rest, mut types) = (descriptor.strip_prefix('(').unwrap_or_default(), Vec::new());
    loop {
        let element = rest.trim_start_matches('[');
        let dimensions = rest.len() - element.len();
        let Some((letter, after)) = element.split_at_checked(1) else { return types };
        rest = after;
        let name = match letter {
            "B" => "byte",
            "C" => "char",
            "D" => "double",
            "F" => "float",
            "I" => "int",
            "J" => "long",
            "S" => "short",
            "Z" => "boolean",
            "L" => {
                let Some((class, after)) = rest.split_once(';') else { return types };
                rest = after;
                class.rsplit('/').next().unwrap_or(class)
            }
            _ => return types,
        };
        types.push(format!("{name}{}", "[]".repeat(dimensions)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_method_has_its_class_and_its_parameters() {
        assert_eq!(
            method("com/shop/Cart$Item", "add", "(I[[JLjava/util/Map$Entry;[Ljava/lang/String;)V"),
            "com.shop.Cart$Item.add(int, long[][], Map$Entry, String[])"
        );
        assert_eq!(method("Main", "<init>", "()V"), "Main.<init>()");
    }

    #[test]
    fn a_hidden_class_has_the_same_name_in_every_run() {
        for class in ["a/Rule+0x00007f3c", "a/Rule/0x00007f3c", "a/Rule+0x00007f3c/1283928880"] {
            assert_eq!((&*method(class, "run", "()V"), package(class)), ("a.Rule.run()", "a"));
        }
    }
}
