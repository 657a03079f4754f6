package mount

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/plan"
)

type applier struct {
	root *image.Root
	// driverFolder is the plan's.
	driverFolder string
	// folders holds the handles that were checked for creating names.
	folders map[string]*image.Handle
	// unsealed are the tmpfs mounts that are still being filled.
	unsealed []*image.Handle
}

// Apply carries out a plan. Call it after Container.Enter.
func Apply(root *image.Root, p *plan.Plan) error {
	a := &applier{root: root, driverFolder: p.Folder.Destination, folders: map[string]*image.Handle{}}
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
			return withFix(err)
		}
	}
	return nil
}

// withFix gives a remedy to the kernel's errors, which come without one.
func withFix(err error) error {
	switch {
	case strings.Contains(err.Error(), "; "):
		return err
	case errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT):
		return fmt.Errorf("%w; make room in the container's root, or make that read-only", err)
	}
	return fmt.Errorf("%w; `gpu-hook plan` on the bundle shows each step, and a read-only root needs fewer", err)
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
	// Sealing adds the rest, once the nodes that are made here have been bound.
	if err := unix.Mount(m.Source, name(target.FD()), m.Device, uintptr(m.Flags&^(unix.MS_RDONLY|unix.MS_NODEV)), options); err != nil {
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

func errChanged(containerPath string) error {
	return fmt.Errorf("the container's %q changed while the hook worked; start again once nothing else writes to its root", containerPath)
}
