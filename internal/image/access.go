package image

import (
	"os"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/inode"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// Access says whether names may be created in a folder.
type Access int

// The kinds of access.
const (
	// Closed folders are volumes, host-bound or the kernel's: never create there.
	Closed Access = iota
	// ReadOnly folders are the root's, which is marked so or cannot be written.
	ReadOnly
	// Writable folders are the root's. What goes there ends up in a saved image.
	Writable
	// Private folders are in memory, and end with the container.
	Private
)

// Access classifies an open folder.
func (r *Root) Access(folder *Handle) Access {
	switch {
	case !folder.Is(unix.S_IFDIR):
		return Closed
	case r.private[folder.MountID]:
		return Private
	case folder.MountID != r.top.MountID:
		return Closed
	case r.spec.Root.Readonly || r.isHost:
		// Hooks run before the runtime makes it so.
		return ReadOnly
	case unix.Faccessat(folder.FD(), ".", unix.W_OK, 0) != nil:
		return ReadOnly
	}
	return Writable
}

// IsTop reports whether the handle is the container's "/".
func (r *Root) IsTop(h *Handle) bool { return h.ID == r.top.ID && h.MountID == r.top.MountID }

// Adopt marks a tmpfs that was mounted for this container as Private. It
// reports false if a link or a rename has put something else in its place.
func (r *Root) Adopt(folder *Handle) bool {
	var s unix.Statfs_t
	if !folder.Is(unix.S_IFDIR) || folder.MountID == r.top.MountID || unix.Fstatfs(folder.FD(), &s) != nil || s.Type != unix.TMPFS_MAGIC {
		return false
	}
	if r.volumes == nil {
		r.volumes = map[inode.ID]bool{}
		for _, m := range r.spec.Mounts {
			if !request.IsBind(m) {
				continue
			}
			if source, err := inode.Stat(m.Source); err == nil {
				r.volumes[source.ID] = true
			}
		}
	}
	r.private[folder.MountID] = !r.volumes[folder.ID]
	return r.private[folder.MountID]
}

// adoptOwn trusts a folder at the top only if both the spec and the kernel call
// it a new tmpfs.
func (r *Root) adoptOwn(name string) {
	if m := r.pendingMount("/" + name); m == nil || m.Destination != "/"+name || !isTmpfs(m) {
		return
	}
	if r.preview {
		r.private[previewOwnMount] = true
	} else if folder, err := r.top.Child(name); err == nil {
		r.Adopt(folder)
		folder.Close()
	}
}

// ownFolders are the spec's tmpfs mounts in which a plan may create names.
var ownFolders = []string{"dev", "run", "tmp"}

func isTmpfs(m *specs.Mount) bool { return m.Type == "tmpfs" && !request.IsBind(*m) }

// Coverable reports whether a mount on this file or folder would stay inside
// the container. On a volume with shared propagation it would reach the host.
func (r *Root) Coverable(h *Handle) bool {
	switch {
	case h.fd == noFile || r.IsTop(h):
		return false
	case h.MountID == r.top.MountID || r.private[h.MountID]:
		return true
	case h.onKernelFS():
		return false
	case r.preview:
		m := r.pendingMount(h.Path)
		return m == nil || !slices.Contains(m.Options, "shared") && !slices.Contains(m.Options, "rshared")
	}
	if _, known := r.shared[h.MountID]; !known {
		r.shared = sharedMounts()
	}
	shared, known := r.shared[h.MountID]
	return known && !shared
}

// sharedMounts describes the calling thread's mounts, or none if it cannot.
func sharedMounts() map[uint64]bool {
	file, err := os.Open("/proc/thread-self/mountinfo")
	if err != nil {
		return nil
	}
	defer file.Close()
	mounts, _ := mountinfo.GetMountsFromReader(file, nil)
	shared := make(map[uint64]bool, len(mounts))
	for _, m := range mounts {
		shared[uint64(m.ID)] = strings.Contains(m.Optional, "shared:")
	}
	return shared
}
