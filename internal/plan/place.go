package plan

import (
	"bytes"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runc/libcontainer/configs"
	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/image"
)

// available reports whether claim would succeed.
func (b *builder) available(containerPath string) bool {
	entry, parent := b.facts.Entry(containerPath), b.facts.Parent(containerPath)
	if entry != (image.Entry{}) && (!image.InOwnFolder(entry.Link) || entry.Mounted) {
		return false
	}
	return canChange(parent)
}

// canChange rules out a shadow over the root itself, which the runtime would not see.
func canChange(folder *image.Folder) bool {
	return folder.Access != image.Closed && (folder.Access != image.ReadOnly || !folder.IsTop)
}

// claim makes room for a name that is free, or that an earlier start made.
func (b *builder) claim(containerPath string) bool {
	if !b.available(containerPath) {
		return false
	}
	b.unlock(containerPath)
	return true
}

// unlock shadows a path's folder if that is read-only.
func (b *builder) unlock(containerPath string) {
	if parent := b.facts.Parent(containerPath); parent.Access == image.ReadOnly && !b.shadowed[parent.BaseID] {
		b.shadowed[parent.BaseID] = true
		b.Shadows = append(b.Shadows, b.tmpfs(parent.RealBase, "is read-only, and has to hold "+containerPath))
		// One that came after a shadow inside it would hide that.
		slices.SortFunc(b.Shadows, func(x, y Mount) int { return strings.Compare(x.Destination, y.Destination) })
	}
}

// link reports whether the path leads to the target once the plan is applied.
func (b *builder) link(containerPath, target, reason string) bool {
	if b.facts.Entry(containerPath).Link == target || b.planned[containerPath] {
		return true
	}
	if !b.claim(containerPath) {
		return false
	}
	b.addLink(containerPath, target, reason)
	return true
}

func (b *builder) addLink(containerPath, target, reason string) {
	b.planned[containerPath] = true
	b.Links = append(b.Links, Link{Path: containerPath, Target: target, Reason: reason})
}

// cover hides a file of the image behind a name in the driver folder.
func (b *builder) cover(containerPath, name, reason string) bool {
	return b.facts.Entry(containerPath).Kind == image.Regular && b.coverEntry(containerPath, name, reason)
}

func (b *builder) coverEntry(containerPath, name, reason string) bool {
	entry := b.facts.Entry(containerPath)
	if !entry.Coverable {
		return false
	}
	if key := (coverKey{entry.ID, entry.HardLink}); !b.covered[key] {
		b.covered[key] = true
		b.Covers = append(b.Covers, Mount{
			Mount:  configs.Mount{Source: path.Join(b.folder, name), Destination: containerPath, Device: "bind", Flags: unix.MS_BIND | fileFlags},
			Reason: reason,
		})
	}
	return true
}

// placement says how a file of the image gets new contents.
type placement int

const (
	notPlaced placement = iota
	inRoot
	byMount
)

func (b *builder) placeFile(file File, current []byte) placement {
	existing, parent := b.facts.Entry(file.Path), b.facts.Parent(file.Path)
	unchanged := bytes.Equal(file.Content, current)
	// Two files may have one name, so their copies are numbered.
	copyName := path.Join("etc", strconv.Itoa(len(b.Files))+"-"+path.Base(file.Path))
	switch {
	case b.facts.Replaceable(file.Path):
		// A real file, because ldconfig cannot replace a mount point.
		if !unchanged {
			b.Files = append(b.Files, file)
		}
		return inRoot
	case unchanged:
	case b.cover(file.Path, copyName, "cannot be written, so an updated copy stands in"):
		file.Path = path.Join(b.folder, copyName)
		b.Files = append(b.Files, file)
	case existing.Kind == image.Missing && canChange(parent):
		b.unlock(file.Path)
		b.Files = append(b.Files, file)
	default:
		return notPlaced
	}
	return byMount
}
