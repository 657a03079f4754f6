package mount

import (
	"fmt"
	"os"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/inode"
)

func (c Container) namespace(kind string) string {
	return "/proc/" + strconv.Itoa(c.PID) + "/ns/" + kind
}

// SharesUserNamespace reports whether the container's IDs are this process's.
func (c Container) SharesUserNamespace() bool {
	theirs, err := inode.Stat(c.namespace("user"))
	if err != nil {
		return false
	}
	ours, err := inode.Stat("/proc/self/ns/user")
	return err == nil && ours.ID == theirs.ID
}

// RunAgainInside repeats this process's command as root of the container's user
// namespace, and returns its exit status. A runtime that is not root calls the
// hook outside, where it may not mount.
func (c Container) RunAgainInside(stdin []byte) (status int, err error) {
	namespace, err := os.Open(c.namespace("user"))
	if err != nil {
		return 0, fmt.Errorf("%w; run the hook as the user who runs the container", err)
	}
	defer namespace.Close()
	input, err := unix.MemfdCreate("state", unix.MFD_CLOEXEC)
	if err != nil {
		return 0, fmt.Errorf("pass the state on: %w", err)
	}
	defer unix.Close(input)
	if _, err := unix.Pwrite(input, stdin, 0); err != nil {
		return 0, fmt.Errorf("pass the state on: %w", err)
	}
	words, err := syscall.SlicePtrFromStrings(append([]string{"/proc/self/exe"}, os.Args...))
	if err != nil {
		return 0, err
	}

	pid, errno := forkInto(namespace.Fd(), uintptr(input), words[0], &words[1], &words[len(words)-1])
	if errno != 0 {
		return 0, fmt.Errorf("fork: %w", errno)
	}
	child, _ := os.FindProcess(pid) // never fails on Linux
	ended, err := child.Wait()
	if err != nil {
		return 0, err
	}
	if ended.ExitCode() == cannotJoin || !ended.Exited() {
		return 0, fmt.Errorf("join the container's user namespace: %s; map user 0 in its spec", ended)
	}
	return ended.ExitCode(), nil
}

const cannotJoin = 126

// forkInto does what os/exec cannot: only a process with one thread may join a
// user namespace. The child has no Go runtime, so it may not grow its stack.
//
//go:nosplit
//go:norace
func forkInto(namespace, stdin uintptr, program *byte, args, env **byte) (int, syscall.Errno) {
	pid, _, errno := syscall.RawSyscall(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0)
	if pid != 0 || errno != 0 {
		return int(pid), errno
	}
	// Only user 0 keeps its capabilities across the exec.
	if _, _, errno = syscall.RawSyscall(unix.SYS_SETNS, namespace, unix.CLONE_NEWUSER, 0); errno == 0 {
		_, _, _ = syscall.RawSyscall(unix.SYS_SETRESGID, 0, 0, 0)
		_, _, errno = syscall.RawSyscall(unix.SYS_SETRESUID, 0, 0, 0)
	}
	if errno == 0 {
		_, _, _ = syscall.RawSyscall(unix.SYS_DUP3, stdin, 0, 0)
		_, _, _ = syscall.RawSyscall(unix.SYS_EXECVE, uintptr(unsafe.Pointer(program)), uintptr(unsafe.Pointer(args)), uintptr(unsafe.Pointer(env)))
	}
	_, _, errno = syscall.RawSyscall(unix.SYS_EXIT_GROUP, cannotJoin, 0, 0)
	return 0, errno
}
