//! Has the kernel refuse or delay what lancio asks of it.

use std::fs::File;
use std::os::fd::AsRawFd;

use super::{Ran, Site, wait_until};

const F_SETSIG: i32 = 10;

/// Executes its arguments under a seccomp filter that has every pidfd call answer ENOSYS.
const WITHOUT_PIDFD: &str = r"
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int count, char **words) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pidfd_open, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pidfd_send_signal, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
    };
    struct sock_fprog filter = {5, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) return 1;
    return execvp(words[1], words + 1);
}
";

impl Site {
    /// The path of a program that executes its arguments as on a kernel without pidfds.
    pub fn without_pidfd(&self) -> String {
        let name = format!("filter-{}", fastrand::u64(..));
        let source = format!("{name}.c");
        self.write(&source, WITHOUT_PIDFD);
        Ran::of(self.program("cc").args(["-o", &name, &source])).succeeded();
        self.path(&name).display().to_string()
    }

    /// Takes a write lease, so that whoever opens the file waits until the result is dropped.
    pub fn lease(&self, name: &str) -> File {
        let file = File::open(self.path(name)).unwrap();
        // SAFETY: both commands take a plain integer.
        let set = |command, value: i32| unsafe { libc::fcntl(file.as_raw_fd(), command, value) };
        // The usual request to give the lease up, SIGIO, would end the tests.
        assert_eq!(set(F_SETSIG, libc::SIGURG), 0);
        wait_until("nobody to have the file open", || set(libc::F_SETLEASE, libc::F_WRLCK) == 0);
        file
    }
}
