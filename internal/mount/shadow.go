package mount

import (
	"fmt"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/plan"
)

// shadow makes a read-only folder take new names. Unlike an overlay, this works
// on any file system, kernel and user namespace, and keeps the mounts below.
func (a *applier) shadow(m plan.Mount) error {
	logrus.Debugf("shadow %q: %s", m.Destination, m.Reason)
	original, err := a.root.Open(m.Destination)
	if err != nil {
		return err
	}
	defer original.Close()
	names, err := original.Names()
	if err != nil {
		return err
	}
	copied, err := a.mountTmpfs(m, original, fmt.Sprintf("mode=%o,uid=%d,gid=%d", original.Mode&0o7777, original.UID, original.GID))
	if err != nil {
		return err
	}
	for _, entry := range names {
		if err := bringBack(original, copied, entry); err != nil {
			return fmt.Errorf("shadow %q in %q: %w", entry, m.Destination, err)
		}
	}
	return nil
}

func bringBack(original, copied *image.Handle, entry string) error {
	source, err := original.Child(entry)
	if err != nil {
		return err
	}
	defer source.Close()
	if source.Is(unix.S_IFLNK) {
		target, err := source.Target()
		if err != nil {
			return err
		}
		return unix.Symlinkat(target, copied.FD(), entry)
	}
	if err := bindNew(source.FD(), copied, entry, source.Mode&unix.S_IFMT, unix.MS_REC); err != nil {
		return err
	}
	if source.MountID != original.MountID {
		return nil // a volume keeps its own flags
	}
	// The runtime will make the root read-only, but not these binds of it.
	return restrict(copied, entry, unix.MS_RDONLY)
}
