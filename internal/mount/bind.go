package mount

import (
	"errors"
	"fmt"
	"path"
	"strconv"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/inode"
	"github.com/gpu-hook/gpu-hook/internal/plan"
)

const upgradeFix = "if the driver is being upgraded, start again"

func (a *applier) bindHostFile(m plan.Mount) error {
	logrus.Debugf("bind %q on %q: %s", m.Source, m.Destination, m.Reason)
	// mount(2) takes no source from another namespace, so it is opened again here.
	source, err := unix.Open(m.Source, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open %q: %w; %s", m.Source, err, upgradeFix)
	}
	defer unix.Close(source)
	info, err := inode.Of(source)
	if err != nil || info.ID != m.SourceID {
		return fmt.Errorf("%q was replaced after it was checked; %s", m.Source, upgradeFix)
	}
	folder, err := a.folder(path.Dir(m.Destination))
	if err != nil {
		return err
	}
	if a.root.Access(folder) != image.Private {
		return errChanged(folder.Path)
	}
	entry := path.Base(m.Destination)
	if m.OwnNode {
		if node, err := a.makeNode(info); err != nil {
			logrus.Debugf("binding the host's node, because none can be made: %v", err)
		} else {
			defer node.Close()
			source = node.FD()
		}
	}
	if err = bindNew(source, folder, entry, info.Mode&unix.S_IFMT, 0); errors.Is(err, unix.EEXIST) && m.OwnNode {
		err = a.bindOverNode(source, folder, entry)
	}
	if err == nil {
		err = restrict(folder, entry, m.Flags)
	}
	if errors.Is(err, unix.ENOENT) {
		err = fmt.Errorf("%w; %s", err, upgradeFix)
	}
	if err != nil {
		return fmt.Errorf("bind %q on %q: %w", m.Source, m.Destination, err)
	}
	return nil
}

// makeNode works in the driver folder, because a user namespace's /dev takes no nodes.
func (a *applier) makeNode(device inode.Info) (*image.Handle, error) {
	folder, err := a.folder(a.driverFolder + "/dev")
	if err != nil {
		return nil, err
	}
	entry := fmt.Sprint(device.Major, ":", device.Minor)
	if err := unix.Mknodat(folder.FD(), entry, unix.S_IFCHR|0o666, int(unix.Mkdev(device.Major, device.Minor))); err != nil {
		return nil, err
	}
	return folder.Child(entry)
}

func (a *applier) bindOverNode(source int, folder *image.Handle, entry string) error {
	target, err := folder.Child(entry)
	if err != nil {
		return err
	}
	defer target.Close()
	if !target.Is(unix.S_IFCHR) || !a.root.Coverable(target) {
		return errChanged(target.Path)
	}
	return unix.Mount(name(source), name(target.FD()), "", unix.MS_BIND, "")
}

// cover needs no remount: a bind inherits the flags of its sealed source.
func (a *applier) cover(m plan.Mount) error {
	logrus.Debugf("cover %q with %q: %s", m.Destination, m.Source, m.Reason)
	folder, err := a.folder(path.Dir(m.Source))
	if err != nil {
		return err
	}
	source, err := folder.Child(path.Base(m.Source))
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := a.root.Open(m.Destination)
	if err != nil {
		return err
	}
	defer target.Close()
	if a.root.Access(folder) != image.Private || target.Is(unix.S_IFDIR) != source.Is(unix.S_IFDIR) || !a.root.Coverable(target) {
		return errChanged(m.Destination)
	}
	if err := unix.Mount(name(source.FD()), name(target.FD()), "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("cover %q with %q: %w", m.Destination, m.Source, err)
	}
	return nil
}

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
