package mount

import (
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/image"
)

// name is a descriptor's path; after Container.Enter we work in /proc/thread-self/fd.
func name(fd int) string { return strconv.Itoa(fd) }

// bindNew binds source on a new name in a private folder, where nothing can race us.
func bindNew(source int, folder *image.Handle, entry string, fileType uint32, more uintptr) (err error) {
	if fileType == unix.S_IFDIR {
		err = unix.Mkdirat(folder.FD(), entry, 0o755)
	} else {
		err = unix.Mknodat(folder.FD(), entry, unix.S_IFREG|0o644, 0)
	}
	if err != nil {
		return err
	}
	return unix.Mount(name(source), name(folder.FD())+"/"+entry, "", unix.MS_BIND|more, "")
}

// restrictions have the same values in mount(2), mount_setattr(2) and statfs(2).
const restrictions = unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

// restrict adds flags to the mount on a name in a private folder; MS_BIND ignores
// them at first. It also takes the mount out of its source's peer group.
func restrict(folder *image.Handle, entry string, flags int) error {
	flags &= restrictions
	if unix.MountSetattr(folder.FD(), entry, 0, &unix.MountAttr{Attr_set: uint64(flags), Propagation: unix.MS_PRIVATE}) == nil {
		return nil
	}
	// Before Linux 5.12. A remount drops the flags that it does not repeat.
	target := name(folder.FD()) + "/" + entry
	var s unix.Statfs_t
	err := unix.Statfs(target, &s)
	if err == nil {
		err = unix.Mount("", target, "", uintptr(flags|int(s.Flags)&restrictions|unix.MS_BIND|unix.MS_REMOUNT), "")
	}
	if err == nil {
		err = unix.Mount("", target, "", unix.MS_PRIVATE, "")
	}
	if err != nil {
		return fmt.Errorf("make %q in %q read-only (flags %#x): %w", entry, folder.Path, flags, err)
	}
	return nil
}
