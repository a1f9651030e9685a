//! Replaces secrets in a stream, with the same result however it is split.

use std::ops::Range;

use memchr::{memchr_iter, memmem};

use super::forms;
use super::wrapping::Base64Wrapping;

const MASK: &[u8] = b"***";

pub struct SecretMasker {
    forms: Vec<Vec<u8>>,
    /// The end of the stream so far, from where it could be the beginning of a secret.
    held: Vec<u8>,
    /// How many of those bytes belong to a secret that is masked already.
    covered: usize,
    wrapping: Base64Wrapping,
    /// The places in `held` of the bytes that only break a line of base64.
    breaks: Vec<usize>,
}

impl SecretMasker {
    /// None if there is nothing to mask.
    pub fn new(secrets: &[Vec<u8>]) -> Option<Self> {
        let mut forms: Vec<_> = secrets.iter().flat_map(|secret| forms::of(secret)).collect();
        forms.sort_unstable();
        forms.dedup();
        (!forms.is_empty()).then(|| Self::with_forms(forms))
    }

    fn with_forms(forms: Vec<Vec<u8>>) -> Self {
        let (held, wrapping, breaks) = Default::default();
        Self { forms, held, covered: 0, wrapping, breaks }
    }

    /// For a whole text that is no part of the stream.
    pub fn mask(&self, text: &[u8]) -> Vec<u8> {
        let mut masker = Self::with_forms(self.forms.clone());
        [masker.feed(text), masker.finish()].concat()
    }

    /// For a stream that was cut, perhaps within a secret: masks the rest of one at its beginning.
    pub fn resume(&mut self, first_bytes: &[u8]) -> Vec<u8> {
        let ends = self.forms.iter().flat_map(|form| (1..form.len()).map(|cut| &form[cut..]));
        match ends.filter(|end| first_bytes.starts_with(end)).map(<[_]>::len).max() {
            Some(length @ 2..) => {
                self.covered = length;
                [MASK, &self.feed(first_bytes)].concat()
            }
            _ => self.feed(first_bytes),
        }
    }

    /// Returns what can be shown now.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        let places = bytes.iter().zip(self.held.len()..);
        self.breaks
            .extend(places.filter(|(byte, _)| self.wrapping.is_break(**byte)).map(|(_, at)| at));
        self.held.extend_from_slice(bytes);
        self.release(false)
    }

    /// Returns the rest, once the stream has ended.
    pub fn finish(&mut self) -> Vec<u8> {
        self.release(true)
    }

    /// Secrets that overlap get one mask between them.
    fn release(&mut self, is_at_end: bool) -> Vec<u8> {
        let (mut secrets, mut until) = (self.secrets_in(&self.held), self.undecided_in(&self.held));
        if !self.breaks.is_empty() {
            let (joined, places) = self.without_breaks();
            let in_held = |found: Range<usize>| places[found.start]..places[found.end - 1] + 1;
            secrets.extend(self.secrets_in(&joined).into_iter().map(in_held));
            until = until.min(places.get(self.undecided_in(&joined)).copied().unwrap_or(until));
        }
        secrets.sort_unstable_by_key(|secret| secret.start);
        let until = if is_at_end { self.held.len() } else { until };

        let (mut shown, mut done) = (Vec::with_capacity(until), self.covered);
        for secret in secrets.into_iter().take_while(|secret| secret.start < until) {
            if secret.start >= done {
                shown.extend_from_slice(&self.held[done..secret.start]);
                shown.extend_from_slice(MASK);
            }
            done = done.max(secret.end);
        }
        shown.extend_from_slice(&self.held[done.min(until)..until]);
        self.held.drain(..until);
        self.breaks = self.breaks.iter().filter_map(|place| place.checked_sub(until)).collect();
        self.covered = done.saturating_sub(until);
        shown
    }

    /// With each byte's place in `held`.
    fn without_breaks(&self) -> (Vec<u8>, Vec<usize>) {
        let mut breaks = self.breaks.iter().peekable();
        self.held
            .iter()
            .copied()
            .zip(0..)
            .filter(|(_, place)| breaks.next_if_eq(&place).is_none())
            .unzip()
    }

    /// The offset from which the rest of the text could be the beginning of a secret.
    fn undecided_in(&self, text: &[u8]) -> usize {
        let beginning = |form: &Vec<u8>| {
            let from = text.len().saturating_sub(form.len() - 1);
            let mut starts = memchr_iter(form[0], &text[from..]).map(|start| from + start);
            starts.find(|start| form.starts_with(&text[*start..]))
        };
        self.forms.iter().filter_map(beginning).min().unwrap_or(text.len())
    }

    fn secrets_in(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for form in &self.forms {
            let (finder, mut from) = (memmem::Finder::new(form), 0);
            while let Some(start) = finder.find(&text[from..]).map(|start| from + start) {
                found.push(start..start + form.len());
                from = start + 1;
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
    use fastrand::Rng;
    use percent_encoding::{NON_ALPHANUMERIC, percent_encode};

    use super::*;

    fn masked<'a>(secrets: &[Vec<u8>], parts: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
        let mut masker = SecretMasker::new(secrets).unwrap();
        let shown: Vec<_> = parts.into_iter().flat_map(|part| masker.feed(part)).collect();
        [shown, masker.finish()].concat()
    }

    fn text_of(letters: &str, lengths: Range<usize>, random: &mut Rng) -> String {
        let letters: Vec<_> = letters.chars().collect();
        (0..random.usize(lengths)).map(|_| *random.choice(&letters).unwrap()).collect()
    }

    #[test]
    fn a_secret_is_masked_in_each_form_wherever_the_stream_is_split() {
        let mut random = Rng::with_seed(8);
        for _ in 0..20 {
            let secret = format!("s{}t", text_of("abXY09 +/=&%\"\\'é€~?", 4..14, &mut random));
            let (json, secrets) =
                (serde_json::to_string(&secret).unwrap(), [secret.clone().into()]);
            for form in [
                secret.clone(),
                STANDARD.encode(&secret),
                URL_SAFE_NO_PAD.encode(&secret),
                percent_encode(secret.as_bytes(), NON_ALPHANUMERIC).to_string(),
                url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
                json[1..json.len() - 1].to_owned(),
                secret.replace('\'', r"'\''"),
            ] {
                let stream = format!("<{form}>").into_bytes();
                for split in 0..=stream.len() {
                    let parts: [_; 2] = stream.split_at(split).into();
                    assert_eq!(masked(&secrets, parts), b"<***>", "{form} at {split}");
                }
                assert_eq!(masked(&secrets, stream.chunks(1)), b"<***>", "{form}");
            }
        }
    }

    #[test]
    fn base64_of_a_longer_text_keeps_none_of_a_secret_s_bytes() {
        let secret = "correct horse battery";
        for user in ["a:", "ab:", "abc:"] {
            let encoded = STANDARD.encode(format!("{user}{secret}\n"));
            let shown = String::from_utf8(masked(&[secret.into()], encoded.as_bytes().chunks(1)));
            let (before, after) = shown.as_deref().unwrap().split_once("***").unwrap();
            assert!(before.len() * 6 < (user.len() + 1) * 8, "{shown:?}");
            assert!(after.trim_end_matches('=').len() <= 3, "{shown:?}");
        }
    }

    #[test]
    fn base64_is_masked_wherever_its_lines_are_broken() {
        let secrets = [text_of("abcXYZ089", 66..67, &mut Rng::with_seed(11)).into_bytes()];
        for (before, (width, end)) in
            (0..80).zip([(60, "\n"), (64, "\n"), (76, "\r\n")].iter().cycle())
        {
            let encoded = STANDARD.encode([&vec![0; before], &secrets[0][..]].concat());
            let stream = encoded.as_bytes().chunks(*width).collect::<Vec<_>>().join(end.as_bytes());
            let whole = masked(&secrets, [&stream[..]]);
            let left: Vec<_> = whole.iter().filter(|byte| !b"A=\r\n*".contains(byte)).collect();
            assert!(left.len() <= 2, "{}", whole.escape_ascii());
            assert_eq!(masked(&secrets, stream.chunks(1)), whole);
        }
    }

    #[test]
    fn a_key_is_masked_line_by_line() {
        let key =
            "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEF\nAASCBKcwggSjAgEAAoIBAQC7\n";
        let indented = key.replace('\n', "\n> ");
        let shown = masked(&[key.into()], [indented.as_bytes()]);
        assert_eq!(shown, b"-----BEGIN PRIVATE KEY-----\n> ***\n> ***\n> ");
    }

    #[test]
    fn overlapping_secrets_leave_nothing_and_the_split_changes_nothing() {
        let mut random = Rng::with_seed(9);
        for _ in 0..100 {
            let secrets = [(); 3].map(|()| text_of("ab", 6..10, &mut random).into_bytes());
            let stream = text_of("ab", 0..60, &mut random).into_bytes();
            let whole = masked(&secrets, [&stream[..]]);
            assert!(secrets.iter().all(|secret| memmem::find(&whole, secret).is_none()));
            assert_eq!(masked(&secrets, stream.chunks(random.usize(1..8))), whole);
        }
    }

    #[test]
    fn other_output_is_unchanged_and_waits_only_while_it_could_begin_a_secret() {
        let (mut random, secret) = (Rng::with_seed(10), b"hunter22".to_vec());
        let forms = forms::of(&secret);
        let mut masker = SecretMasker::new(&[secret]).unwrap();
        let (mut stream, mut shown) = (Vec::new(), Vec::new());
        for _ in 0..2_000 {
            let part: Vec<_> = if random.bool() {
                b"\0hunter2"[..random.usize(1..=8)].to_vec()
            } else {
                [vec![0xff], (0..random.usize(..9)).map(|_| random.u8(..)).collect()].concat()
            };
            stream.extend(&part);
            shown.extend(masker.feed(&part));
            let held = stream.strip_prefix(&shown[..]).unwrap();
            assert!(forms.iter().any(|form| form.starts_with(held)), "{held:?}");
        }
        assert_eq!([shown, masker.finish()].concat(), stream);
    }

    #[test]
    fn a_stream_that_was_cut_within_a_secret_does_not_show_the_rest() {
        let resumed = |bytes: &[u8]| SecretMasker::new(&["hunter22".into()]).unwrap().resume(bytes);
        assert_eq!(resumed(b"ter22, hunter22\n"), b"***, ***\n");
        assert_eq!(resumed(b"plain\n"), b"plain\n");
    }
}
