//! `stamp FILE`: appends the time, as eight bytes of nanoseconds. The benchmark's job.
//! It is linked statically and has no Rust runtime, so that its own start costs next to nothing.
#![no_main]

use std::ffi::{c_char, c_int};
use std::time::SystemTime;

#[unsafe(no_mangle)]
extern "C" fn main(count: c_int, arguments: *const *const c_char) -> c_int {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let bytes = u64::try_from(now.as_nanos()).unwrap_or_default().to_le_bytes();
    if count != 2 {
        return 2;
    }
    // SAFETY: there is a second argument, and the buffer has the length that is given.
    let written = unsafe {
        let file =
            libc::open(*arguments.add(1), libc::O_WRONLY | libc::O_APPEND | libc::O_CREAT, 0o644);
        libc::write(file, bytes.as_ptr().cast(), bytes.len())
    };
    (written < 0).into()
}
