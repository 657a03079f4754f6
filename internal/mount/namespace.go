// Package mount applies a plan inside a container's mount namespace. It trusts
// the plan's sources, and reaches every destination through image.Root.
//
// It mounts with mount(2), on open handles, so one path serves every kernel.
package mount

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/inode"
)

// Container is the process whose mount namespace is entered.
type Container struct {
	// PID is zero if the hook already runs in the container's namespaces.
	PID int
	// UID and GID are its root user's, as the hook sees them.
	UID, GID int
	// Label is its SELinux mount label, or empty.
	Label string
}

// Enter moves the calling goroutine, and its thread, into the container's mount
// namespace for good. The runtime has not changed root yet, so the host's files
// are there too.
func (c Container) Enter() error {
	runtime.LockOSThread()
	if err := c.createWithLabel(); err != nil {
		return err
	}
	descriptors, err := unix.Open("/proc/thread-self/fd", unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open /proc: %w", err)
	}
	defer unix.Close(descriptors)

	// Go's threads share their root and working folder, which setns would change.
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return fmt.Errorf("unshare the working folder: %w", err)
	}
	if c.PID != 0 {
		if err := c.join(); err != nil {
			return err
		}
	}
	// From here a descriptor's number is a path to it, in the host's procfs.
	if err := unix.Fchdir(descriptors); err != nil {
		return fmt.Errorf("enter /proc: %w", err)
	}
	unix.Umask(0)
	return c.createAsRoot()
}

func (c Container) join() error {
	const fix = "run the hook as root, or under a rootless runtime list it as a createContainer hook"
	namespace, err := unix.Open("/proc/"+strconv.Itoa(c.PID)+"/ns/mnt", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open the mount namespace of process %d: %w; %s", c.PID, err, fix)
	}
	defer unix.Close(namespace)
	theirs, err := inode.Of(namespace)
	if err != nil {
		return err
	}
	for _, host := range []string{"/proc/thread-self/ns/mnt", "/proc/1/ns/mnt"} {
		if ours, err := inode.Stat(host); err == nil && ours.ID == theirs.ID {
			return errors.New("the container shares the host's mount namespace; add a mount namespace to linux.namespaces in its spec")
		}
	}
	if err := unix.Setns(namespace, unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("enter the container's mount namespace: %w; %s", err, fix)
	}
	return nil
}

// createAsRoot makes new files belong to the container's root user. In a user
// namespace the kernel refuses any owner that is not mapped, with EOVERFLOW.
func (c Container) createAsRoot() error {
	if c.UID == 0 && c.GID == 0 {
		return nil
	}
	const keepCapabilities = 1 << 2 // SECBIT_NO_SETUID_FIXUP
	err := errors.Join(unix.Prctl(unix.PR_SET_SECUREBITS, keepCapabilities, 0, 0, 0), unix.Setfsgid(c.GID), unix.Setfsuid(c.UID))
	if err != nil {
		return fmt.Errorf("act as the container's root user %d:%d: %w", c.UID, c.GID, err)
	}
	return nil
}

// createWithLabel labels the files that this thread makes in the container's
// root. Left alone they would get the hook's level, not the container's.
func (c Container) createWithLabel() error {
	if c.Label == "" {
		return nil
	}
	if err := os.WriteFile("/proc/thread-self/attr/fscreate", []byte(c.Label), 0); err != nil {
		return fmt.Errorf("use the SELinux label %q: %w; correct linux.mountLabel in the spec", c.Label, err)
	}
	return nil
}
