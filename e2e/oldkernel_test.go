package e2e

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

// oldKernel makes the whole suite run as on RHEL 8's kernel: for it and all its
// children, the newer system calls do not exist.
var oldKernel = os.Getenv("OLD_KERNEL") != ""

func TestMain(m *testing.M) {
	if oldKernel {
		if err := hideNewSystemCalls(); err != nil {
			fmt.Println("cannot stand in for an old kernel:", err)
			os.Exit(1)
		}
	}
	os.Exit(m.Run())
}

func hideNewSystemCalls() error {
	const load, callerHighWord = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, 12
	// crun 1.21 cannot start a container without openat2. It calls from a shared
	// library, at an address far above a static program's, and is let through.
	filter := []unix.SockFilter{
		{Code: load},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_OPENAT2, Jf: 3},
		{Code: load, K: callerHighWord},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: 0, Jt: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		{Code: load},
	}
	// statx is older than these, but lacked the mount ID, and a filter cannot take only that away.
	for _, call := range []uint32{
		unix.SYS_OPENAT2, unix.SYS_MOUNT_SETATTR, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT, unix.SYS_FSOPEN, unix.SYS_FSMOUNT, unix.SYS_FACCESSAT2, unix.SYS_STATX,
	} {
		filter = append(filter,
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: call, Jf: 1},
			unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)})
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW})
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	if _, err := unix.Openat2(unix.AT_FDCWD, "/", &unix.OpenHow{}); !errors.Is(err, unix.ENOSYS) {
		return fmt.Errorf("openat2 still answers: %w", err)
	}
	return nil
}

func TestTheFilterIsNeverMoreOpenWhereItCannotBeReplaced(t *testing.T) {
	s := sceneOn(t, "runc", testbed.V2)
	c := s.plain().Ask("1")
	notes := s.Tree("notes")
	// Before each call, a process in the container's cgroup tries its own GPU and another.
	s.meddle(c, 0, fmt.Sprintf("echo $$ >%s/cgroup.procs && echo $(%s open %s/dev/nvidia0 %[3]s/dev/nvidia1) >>%s",
		s.CgroupFolder(c.Linux.CgroupsPath), s.image.Path("/usr/bin/probe"), s.host.Root, notes.Path("seen")), "NO_REPLACE=1")
	s.want(s.openable(c), "0")
	s.contains(notes.Read("seen"), "denied denied")
	s.lacks(notes.Read("seen"), " allowed")
}
