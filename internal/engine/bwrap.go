package engine

import (
	"fmt"
	"path"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/plan"
)

// Keeper stores a file on the host, and returns its path.
type Keeper func(name string, content []byte) (string, error)

// BwrapArguments translates a plan for a read-only root.
func BwrapArguments(root *image.Root, rootfs string, p *plan.Plan, keep Keeper) ([]string, error) {
	var args []string
	for _, m := range p.Shadows {
		more, err := bwrapShadow(root, rootfs, m.Destination)
		if err != nil {
			return nil, err
		}
		args = append(args, more...)
	}
	args = append(args, "--tmpfs", p.Folder.Destination)
	// bwrap takes sources from the host only, so covers need to know each name's.
	sources := map[string]string{}
	for _, m := range p.Mounts {
		option := "--ro-bind"
		if m.Flags&unix.MS_NODEV == 0 {
			option = "--dev-bind"
		} else if m.Flags&unix.MS_RDONLY == 0 {
			option = "--bind"
		}
		args, sources[m.Destination] = append(args, option, m.Source, m.Destination), m.Source
	}
	for _, l := range p.Links {
		args = append(args, "--symlink", l.Target, l.Path)
		if resolved, err := root.Open(l.Target); path.IsAbs(l.Target) && err == nil {
			sources[l.Path] = path.Join(rootfs, root.RealPath(resolved))
			resolved.Close()
		}
	}
	for _, f := range p.Files {
		kept, err := keep(path.Base(f.Path), f.Content)
		if err != nil {
			return nil, err
		}
		args, sources[f.Path] = append(args, "--ro-bind", kept, f.Path), kept
	}
	for _, m := range p.Covers {
		// bwrap would follow an absolute link on the host.
		target, err := root.Open(m.Destination)
		if err != nil {
			return nil, err
		}
		args = append(args, "--ro-bind", sources[m.Source], root.RealPath(target))
		target.Close()
	}
	return args, nil
}

func bwrapShadow(root *image.Root, rootfs, containerPath string) ([]string, error) {
	folder, err := root.Open(containerPath)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	names, err := folder.Names()
	if err != nil {
		return nil, fmt.Errorf("shadow %q: %w", containerPath, err)
	}
	args := []string{"--tmpfs", containerPath}
	for _, name := range names {
		entry := path.Join(containerPath, name)
		if target := root.Readlink(entry); target != "" {
			args = append(args, "--symlink", target, entry)
		} else {
			args = append(args, "--ro-bind", path.Join(rootfs, entry), entry)
		}
	}
	return args, nil
}
