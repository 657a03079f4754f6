// Package image reads a container's root file system. It trusts nothing there:
// every path resolves inside the root, and only regular files are opened.
package image

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/cyphar/filepath-securejoin/pathrs-lite"
	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/inode"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// Root is the one confined handle on a container's files.
type Root struct {
	top  *Handle
	spec *request.Spec
	// preview means that no runtime has made the spec's mounts yet.
	preview bool
	// isHost means that the container runs on the host's own root, which is never written.
	isHost bool
	// private holds the mounts that live and die with the container.
	private map[uint64]bool
	// volumes holds the inodes that the spec binds from the host.
	volumes map[inode.ID]bool
	// shared holds the mounts that propagate to the host; it is read on demand.
	shared map[uint64]bool
	// location is the root's own path; it is read on demand.
	location string
	// begun is what ReadAhead has found.
	begun *survey
}

// Open opens the root of a container that is being created. Call it inside the
// container's mount namespace.
func Open(spec *request.Spec) (*Root, error) { return open(spec, false) }

// Preview opens a bundle's root, and shows it as if the spec's mounts were there.
func Preview(spec *request.Spec) (*Root, error) { return open(spec, true) }

func open(spec *request.Spec, preview bool) (*Root, error) {
	fd, err := unix.Open(spec.Root.Path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.EACCES) {
		fd, err = unix.Open(spec.Root.Path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return nil, fmt.Errorf("open the container's root %q: %w; name the folder that holds its files", spec.Root.Path, err)
	}
	top, err := newHandle(fd, "/")
	if err != nil {
		return nil, err
	}
	r := &Root{top: top, spec: spec, preview: preview, private: map[uint64]bool{}}
	if host, err := inode.Stat("/"); err == nil {
		r.isHost = host.ID == top.ID
	}
	for _, name := range ownFolders {
		r.adoptOwn(name)
	}
	return r, nil
}

// Close also releases the lock.
func (r *Root) Close() {
	r.begun.close()
	r.top.Close()
}

// Open resolves path as the container would, and returns a handle that can do
// no I/O by itself.
func (r *Root) Open(path string) (*Handle, error) {
	// No file has such a name, though pathrs would take "" for the root.
	if path == "" || strings.Contains(path, "\x00") {
		return nil, &fs.PathError{Op: "open", Path: path, Err: unix.ENOENT}
	}
	if r.preview {
		if m := r.pendingMount(path); m != nil {
			return r.openPending(m, path)
		}
	}
	// pathrs makes this same call, but then names the result through a procfs
	// mount of its own, which adds 0.6 ms to a start.
	fd, err := unix.Openat2(r.top.FD(), path, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS,
	})
	switch {
	case err == nil:
		return newHandle(fd, path)
	case Absent(err):
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	// An old kernel, a seccomp filter, or a rename during the lookup.
	if fd, err = unix.FcntlInt(uintptr(r.top.fd), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return nil, fmt.Errorf("open %q: %w", path, err)
	}
	top := os.NewFile(uintptr(fd), r.spec.Root.Path)
	defer top.Close()
	file, err := pathrs.OpenatInRoot(top, path)
	if err != nil {
		return nil, err
	}
	return handleFromFile(file, path)
}

// Absent reports whether a lookup failed as it would for the container too.
func Absent(err error) bool {
	for _, errno := range []unix.Errno{unix.ENOENT, unix.ENOTDIR, unix.ELOOP, unix.ENAMETOOLONG, unix.EACCES} {
		if errors.Is(err, errno) {
			return true
		}
	}
	return false
}

// RealPath returns the container's path to a handle's file, with no links in it.
func (r *Root) RealPath(h *Handle) string {
	if h.fd == noFile || h.MountID == previewOtherMount {
		return path.Clean(h.Path)
	}
	where := func(h *Handle) string {
		hostPath, _ := os.Readlink("/proc/thread-self/fd/" + strconv.Itoa(h.fd))
		return strings.TrimSuffix(hostPath, "/") + "/"
	}
	if r.location == "" {
		r.location = where(r.top)
	}
	if inside, ok := strings.CutPrefix(where(h), r.location); ok {
		return path.Clean("/" + inside)
	}
	return path.Clean(h.Path) // it was renamed meanwhile
}

// Readlink returns the text of a link, or "" for anything else.
func (r *Root) Readlink(containerPath string) string {
	folder, err := r.Open(path.Dir(containerPath))
	if err != nil {
		return ""
	}
	defer folder.Close()
	h, err := r.child(folder, path.Base(containerPath))
	if err != nil {
		return ""
	}
	defer h.Close()
	target, _ := h.Target()
	return target
}
