package mount

import (
	"fmt"
	"path"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/inode"
	"github.com/gpu-hook/gpu-hook/internal/plan"
)

type applier struct {
	root *image.Root
	// folders holds the handles that were checked for creating names.
	folders map[string]*image.Handle
	// unsealed are the tmpfs mounts that are still being filled.
	unsealed []*image.Handle
}

// Apply carries out a plan. Call it after Container.Enter.
func Apply(root *image.Root, p *plan.Plan) error {
	a := &applier{root: root, folders: map[string]*image.Handle{}}
	defer a.close()
	for _, step := range []func() error{
		func() error { return each(p.Fallbacks, a.link) },
		func() error { return each(p.Shadows, a.shadow) },
		func() error { return a.mountFolder(p.Folder) },
		func() error { return each(p.Mounts, a.bindHostFile) },
		func() error { return each(p.Links, a.link) },
		func() error { return each(p.Files, a.write) },
		func() error {
			return each(a.unsealed, func(h *image.Handle) error { return restrict(h, ".", p.Folder.Flags) })
		},
		func() error { return each(p.Covers, a.cover) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func each[T any](items []T, do func(T) error) error {
	for _, item := range items {
		if err := do(item); err != nil {
			return err
		}
	}
	return nil
}

func (a *applier) close() {
	a.forgetFolders()
	for _, h := range a.unsealed {
		h.Close()
	}
}

func (a *applier) mountFolder(m plan.Mount) error {
	logrus.Debugf("tmpfs on %q: %s", m.Destination, m.Reason)
	target, err := a.root.Open(m.Destination)
	if image.Absent(err) {
		if _, err = a.folder(m.Destination); err == nil {
			target, err = a.root.Open(m.Destination)
		}
	}
	if err != nil {
		return err
	}
	defer target.Close()
	_, err = a.mountTmpfs(m, target, "mode=755")
	return err
}

// mountTmpfs mounts on target, and returns the new file system's root.
func (a *applier) mountTmpfs(m plan.Mount, target *image.Handle, options string) (*image.Handle, error) {
	if !target.Is(unix.S_IFDIR) || !a.root.Coverable(target) {
		return nil, errChanged(m.Destination)
	}
	if m.Data != "" {
		options += "," + m.Data
	}
	if err := unix.Mount(m.Source, name(target.FD()), m.Device, uintptr(m.Flags&^unix.MS_RDONLY), options); err != nil {
		return nil, fmt.Errorf("mount a tmpfs on %q with %q: %w", m.Destination, options, err)
	}
	a.forgetFolders()
	mounted, err := a.root.Open(m.Destination)
	if err != nil {
		return nil, err
	}
	a.unsealed = append(a.unsealed, mounted)
	if mounted.MountID == target.MountID || !a.root.Adopt(mounted) {
		return nil, errChanged(m.Destination)
	}
	return mounted, nil
}

func (a *applier) bindHostFile(m plan.Mount) error {
	logrus.Debugf("bind %q on %q: %s", m.Source, m.Destination, m.Reason)
	// mount(2) takes no source from another namespace, so it is opened again here.
	source, err := unix.Open(m.Source, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open %q: %w; if the driver is being upgraded, start again", m.Source, err)
	}
	defer unix.Close(source)
	if info, err := inode.Of(source); err != nil || info.ID != m.SourceID {
		return fmt.Errorf("%q was replaced after it was checked; if the driver is being upgraded, start again", m.Source)
	}
	folder, err := a.folder(path.Dir(m.Destination))
	if err != nil {
		return err
	}
	if a.root.Access(folder) != image.Private {
		return errChanged(folder.Path)
	}
	entry := path.Base(m.Destination)
	if err = bindNew(source, folder, entry, unix.S_IFREG); err == nil {
		err = restrict(folder, entry, m.Flags)
	}
	if err != nil {
		return fmt.Errorf("bind %q on %q: %w", m.Source, m.Destination, err)
	}
	return nil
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
	if a.root.Access(folder) != image.Private || !target.Is(unix.S_IFREG) || !a.root.Coverable(target) {
		return errChanged(m.Destination)
	}
	if err := unix.Mount(name(source.FD()), name(target.FD()), "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("cover %q with %q: %w", m.Destination, m.Source, err)
	}
	return nil
}

func errChanged(containerPath string) error {
	return fmt.Errorf("the container's %q changed while the hook worked; start again once nothing else writes to its root", containerPath)
}
