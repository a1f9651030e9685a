//! The ways in which programs print a secret.

use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::SHORTEST;

const SHORTEST_LINE: usize = 20;

/// The same form may come more than once.
pub(super) fn of(secret: &[u8]) -> Vec<Vec<u8>> {
    let mut forms = [in_base64(secret), in_urls(secret)].concat();
    if let Ok(text) = str::from_utf8(secret) {
        forms.extend(in_json(text));
        forms.extend(in_shells(text));
        // A key of many lines is often printed with something before each.
        let lines = text.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE);
        forms.extend(lines.filter(|line| !line.starts_with("-----")).map(str::to_owned));
    }
    let forms = forms.into_iter().map(String::into_bytes).chain([secret.to_vec()]);
    forms.filter(|form| form.len() >= SHORTEST).collect()
}

/// Alone, and at each of the three places that it can have in a longer text, as in `user:password`.
fn in_base64(secret: &[u8]) -> Vec<String> {
    let whole = STANDARD.encode(secret);
    let within = |before: usize| {
        let encoded = STANDARD.encode([&[0; 2][..before], secret].concat());
        // The characters at either end have bits of its neighbours too.
        encoded[(before * 8).div_ceil(6)..(before + secret.len()) * 8 / 6].to_owned()
    };
    let unpadded = whole.trim_end_matches('=').to_owned();
    let forms = [whole, unpadded, within(0), within(1), within(2)];
    forms.into_iter().flat_map(|form| [form.replace('+', "-").replace('/', "_"), form]).collect()
}

/// Encoders differ in the marks that they leave alone, in how they write a space, and in letter case.
fn in_urls(secret: &[u8]) -> Vec<String> {
    let encoded = |kept: &str, is_upper: bool| {
        secret.iter().fold(String::new(), |mut text, &byte| {
            let _ = match char::from(byte) {
                c if c.is_ascii_alphanumeric() || kept.contains(c) => write!(text, "{c}"),
                _ if is_upper => write!(text, "%{byte:02X}"),
                _ => write!(text, "%{byte:02x}"),
            };
            text
        })
    };
    let kept = ["", "-._", "-._~", "-._~/", "-._*", "-._~!*'()", "-._~$&+,;="];
    let forms = kept.into_iter().flat_map(|kept| [encoded(kept, true), encoded(kept, false)]);
    forms.flat_map(|form| [form.replace("%20", "+"), form]).collect()
}

/// Encoders differ in whether they escape `/`, what is not ASCII, and what means something in HTML.
fn in_json(secret: &str) -> Vec<String> {
    let quoted = serde_json::Value::from(secret).to_string();
    let plain = &quoted[1..quoted.len() - 1];
    let escaping = |is_escaped: fn(char) -> bool| {
        plain.chars().fold(String::new(), |mut text, c| {
            if is_escaped(c) {
                for unit in c.encode_utf16(&mut [0; 2]) {
                    let _ = write!(text, "\\u{unit:04x}");
                }
            } else {
                text.push(c);
            }
            text
        })
    };
    let forms = [plain.into(), escaping(|c| !c.is_ascii()), escaping(|c| "<>&".contains(c))];
    forms.into_iter().flat_map(|form| [form.replace('/', "\\/"), form]).collect()
}

/// As `set -x`, `export -p` and `printf %q` quote it, as `echo $NAME` splits it into words, and as a
/// terminal ends its lines.
fn in_shells(secret: &str) -> [String; 9] {
    let escaping = |marks: &str| -> String {
        secret
            .chars()
            .flat_map(|c| marks.contains(c).then_some('\\').into_iter().chain([c]))
            .collect()
    };
    [
        escaping("$`\"\\"),
        escaping("$`\"\\ '|&;()<>!{}*[?]^,"),
        in_dollar_quotes(secret, true),
        in_dollar_quotes(secret, false),
        secret.replace('\'', r"'\''"),
        secret.replace('\'', r#"'"'"'"#),
        secret.split_whitespace().collect::<Vec<_>>().join(" "),
        secret.trim().to_owned(),
        secret.replace('\n', "\r\n"),
    ]
}

/// As bash writes it within `$'…'`. Without a UTF-8 locale, it escapes all that is not ASCII.
fn in_dollar_quotes(secret: &str, is_utf8: bool) -> String {
    const NAMED: [&str; 2] = ["\x07\x08\x1b\x0c\n\r\t\x0b\\'", "abEfnrtv\\'"];
    secret.chars().fold(String::new(), |mut text, c| {
        let _ = match NAMED[0].find(c) {
            Some(index) => write!(text, "\\{}", &NAMED[1][index..=index]),
            None if !c.is_control() && (is_utf8 || c.is_ascii()) => write!(text, "{c}"),
            None => c.to_string().bytes().try_for_each(|byte| write!(text, "\\{byte:03o}")),
        };
        text
    })
}
