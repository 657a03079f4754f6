package mount

import (
	"errors"
	"fmt"
	"os"
	"path"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/plan"
)

// temporaryName is fixed, so that the next start clears up after a killed one.
// Starts on one root take turns.
const temporaryName = ".gpu-hook.new"

// folder returns a folder in which names may be created, and makes it if need
// be. All creation goes through it, so nothing lands in a volume.
func (a *applier) folder(containerPath string) (*image.Handle, error) {
	if h, known := a.folders[containerPath]; known {
		return h, nil
	}
	h, err := a.root.Open(containerPath)
	if errors.Is(err, unix.ENOENT) && containerPath != "/" {
		var parent *image.Handle
		if parent, err = a.folder(path.Dir(containerPath)); err != nil {
			return nil, err
		}
		if err := unix.Mkdirat(parent.FD(), path.Base(containerPath), 0o755); err != nil {
			return nil, fmt.Errorf("make the container's folder %q: %w", containerPath, err)
		}
		h, err = parent.Child(path.Base(containerPath))
	}
	if err != nil {
		return nil, err
	}
	if access := a.root.Access(h); access != image.Writable && access != image.Private {
		h.Close()
		return nil, errChanged(containerPath)
	}
	a.folders[containerPath] = h
	return h, nil
}

// forgetFolders is due after a mount on a folder, which a handle would look under.
func (a *applier) forgetFolders() {
	for _, h := range a.folders {
		h.Close()
	}
	clear(a.folders)
}

func (a *applier) link(l plan.Link) error {
	logrus.Debugf("link %q to %q: %s", l.Path, l.Target, l.Reason)
	folder, err := a.folder(path.Dir(l.Path))
	if err != nil {
		return err
	}
	create := func(entry string) error { return unix.Symlinkat(l.Target, folder.FD(), entry) }
	if err = create(path.Base(l.Path)); errors.Is(err, unix.EEXIST) {
		err = replace(folder, path.Base(l.Path), create)
	}
	if err != nil {
		return fmt.Errorf("make the container's link %q: %w", l.Path, err)
	}
	return nil
}

func (a *applier) write(f plan.File) error {
	logrus.Debugf("write %q: %s", f.Path, f.Reason)
	folder, err := a.folder(path.Dir(f.Path))
	if err != nil {
		return err
	}
	err = replace(folder, path.Base(f.Path), func(entry string) error {
		// O_EXCL, so that no link or existing file is ever written through.
		fd, err := unix.Openat(folder.FD(), entry, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o644)
		if err != nil {
			return err
		}
		file := os.NewFile(uintptr(fd), f.Path)
		_, err = file.Write(f.Content)
		return errors.Join(err, file.Close())
	})
	if err != nil {
		return fmt.Errorf("write the container's %q: %w", f.Path, err)
	}
	return nil
}

// replace has create make a temporary name, then renames it: readers see the
// old entry or the new one, whole.
func replace(folder *image.Handle, entry string, create func(entry string) error) error {
	err := create(temporaryName)
	if errors.Is(err, unix.EEXIST) {
		if err = unix.Unlinkat(folder.FD(), temporaryName, 0); err == nil {
			err = create(temporaryName)
		}
	}
	if err == nil {
		err = unix.Renameat(folder.FD(), temporaryName, folder.FD(), entry)
	}
	if err != nil {
		_ = unix.Unlinkat(folder.FD(), temporaryName, 0) // it may not have been made
	}
	return err
}
