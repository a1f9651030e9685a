//! Fuzzes the parsers that we wrote. `make fuzz` builds this with coverage, and lets libFuzzer drive it.

mod parsers;

use std::path::Path;

struct FuzzTarget {
    name: &'static str,
    /// Panics if the parser does, or if what it gave is wrong. Says whether it took the input.
    read: fn(&[u8], &Path) -> bool,
    /// Inputs that it takes, from which the fuzzer sets out.
    samples: &'static [&'static str],
}

const TARGETS: [FuzzTarget; 8] = [
    FuzzTarget {
        name: "configuration",
        read: parsers::configuration,
        samples: &[
            include_str!("configuration.toml"),
            include_str!("../../examples/pipeline/lancio.toml"),
            include_str!("../cases/plan/standby.toml"),
            include_str!("../cases/plan/month-ends.toml"),
        ],
    },
    FuzzTarget {
        name: "values",
        read: parsers::values,
        samples: &["1h30m", "2/s", "easter+1", "may mon#last", "2027-03-28 02:30", "back 2d"],
    },
    FuzzTarget {
        name: "at",
        read: parsers::schedule,
        samples: &["mon-fri 07:30", "workday -2 18:00", "*/5 8-18 * * 1-5", "@weekly"],
    },
    FuzzTarget {
        name: "crontab",
        read: parsers::crontab,
        samples: &[
            include_str!("../cases/import/servers.cron"),
            "MAILTO=a@example.com\nCRON_TZ=Europe/Rome\n# Nightly\n0 2 * * sun tar c . %in\\%put\n",
        ],
    },
    FuzzTarget {
        name: "env",
        read: parsers::env_file,
        samples: &["# note\nexport A='x'\nB=\"$A\n\\\"y\" # z\nC=${D:-e} f\nG\n"],
    },
    FuzzTarget {
        name: "result",
        read: parsers::result,
        samples: &["records=12\r\n# note\nfile = a.csv\ntoken=secret-word\n"],
    },
    FuzzTarget {
        name: "journal",
        read: parsers::journal,
        samples: &[include_str!("../fixtures/format-1/sqlite/state/company-default/runs/3")],
    },
    FuzzTarget {
        name: "backup",
        read: parsers::backup,
        samples: &[include_str!("../fixtures/backup-1.jsonl")],
    },
];

#[test]
fn each_parser_takes_its_samples_and_withstands_their_halves() {
    let folder = tempfile::tempdir().unwrap();
    for FuzzTarget { name, read, samples } in TARGETS {
        for sample in samples {
            assert!(read(sample.as_bytes(), folder.path()), "{name} refuses {sample}");
            let (first, second) = sample.as_bytes().split_at(sample.len() / 2);
            read(first, folder.path());
            read(second, folder.path());
        }
    }
}

/// Fuzzes the target that the current folder is named after, with the options in `FUZZ_OPTIONS`.
#[cfg(fuzzing)]
#[test]
fn drive() {
    use std::ffi::{CString, c_char, c_int};
    use std::sync::LazyLock;
    use std::{env, fs, slice};

    type Callback = extern "C" fn(*const u8, usize) -> c_int;
    unsafe extern "C" {
        fn LLVMFuzzerRunDriver(argc: &mut c_int, argv: &mut *const *const c_char, _: Callback);
    }
    static SCRATCH: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
    static TARGET: LazyLock<FuzzTarget> = LazyLock::new(|| {
        TARGETS.into_iter().find(|it| env::current_dir().unwrap().ends_with(it.name)).unwrap()
    });
    extern "C" fn read(bytes: *const u8, length: usize) -> c_int {
        // SAFETY: libFuzzer lends so many bytes for the call.
        (TARGET.read)(unsafe { slice::from_raw_parts(bytes, length) }, SCRATCH.path());
        0
    }

    for (index, sample) in TARGET.samples.iter().enumerate() {
        fs::write(format!("corpus/sample-{index}"), sample).unwrap();
    }
    let line = format!("fuzz {}", env::var("FUZZ_OPTIONS").unwrap());
    let words: Vec<_> = line.split_whitespace().map(|it| CString::new(it).unwrap()).collect();
    let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
    // SAFETY: the words outlive the call.
    unsafe { LLVMFuzzerRunDriver(&mut (words.len() as c_int), &mut pointers.as_ptr(), read) };
}
