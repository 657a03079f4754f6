package image

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/inode"
)

// Handle pins one inode of the container, whatever is renamed afterwards.
type Handle struct {
	inode.Info
	// Path is the container path that it was opened by.
	Path string
	// fd is noFile for the empty folder that stands for a mount in a preview.
	fd int
}

const noFile = -1

// newHandle takes over a descriptor.
func newHandle(fd int, containerPath string) (*Handle, error) {
	info, err := inode.Of(fd)
	if err == nil && info.MountID == 0 {
		info.MountID, err = mountIDFromProcfs(fd)
	}
	if err != nil {
		unix.Close(fd)
		return nil, fmt.Errorf("describe %q: %w", containerPath, err)
	}
	return &Handle{Info: info, Path: containerPath, fd: fd}, nil
}

// handleFromFile takes over a file that a library opened.
func handleFromFile(file *os.File, containerPath string) (*Handle, error) {
	defer file.Close()
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open %q: %w", containerPath, err)
	}
	return newHandle(fd, containerPath)
}

// mountIDFromProcfs serves kernels before 5.8.
func mountIDFromProcfs(fd int) (uint64, error) {
	text, err := os.ReadFile("/proc/thread-self/fdinfo/" + strconv.Itoa(fd))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(text), "mnt_id:\t")
	number, _, _ := strings.Cut(rest, "\n")
	return strconv.ParseUint(number, 10, 64)
}

// FD is for system calls that take a folder or a mount target.
func (h *Handle) FD() int { return h.fd }

// Close releases the handle.
func (h *Handle) Close() {
	if h.fd != noFile {
		unix.Close(h.fd)
		h.fd = noFile
	}
}

// Child opens one name in a folder, and does not follow it if it is a link. A
// missing name, the usual answer, gives a bare ENOENT.
func (h *Handle) Child(name string) (*Handle, error) {
	if h.fd == noFile || name == ".." || strings.Contains(name, "/") || strings.Contains(name, "\x00") {
		return nil, unix.ENOENT
	}
	fd, err := unix.Openat(h.fd, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		return nil, err
	}
	childPath := path.Join(h.Path, name)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: childPath, Err: err}
	}
	return newHandle(fd, childPath)
}

// Target returns the text of a link that Child opened.
func (h *Handle) Target() (string, error) {
	var text [unix.PathMax]byte
	n, err := unix.Readlinkat(h.FD(), "", text[:])
	if err != nil {
		return "", fmt.Errorf("read the link %q: %w", h.Path, err)
	}
	return string(text[:n]), nil
}

// maxNames bounds a folder that has to be listed. /usr/bin may have 5,000.
const maxNames = 20_000

// Names lists a folder, in no order.
func (h *Handle) Names() ([]string, error) {
	if h.fd == noFile {
		return nil, nil
	}
	fd, err := unix.Openat(h.FD(), ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "list", Path: h.Path, Err: err}
	}
	defer unix.Close(fd)
	names, err := inode.File(fd).Names(maxNames)
	if len(names) > maxNames {
		return nil, fmt.Errorf("the image's folder %q has over %d entries; move some away", h.Path, maxNames)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "list", Path: h.Path, Err: err}
	}
	return names, nil
}

// onKernelFS reports whether reading or covering the file could have effects.
func (h *Handle) onKernelFS() bool {
	var s unix.Statfs_t
	if unix.Fstatfs(h.FD(), &s) != nil {
		return true
	}
	switch int64(s.Type) { //nolint:unconvert // the field's type varies by architecture
	case unix.PROC_SUPER_MAGIC, unix.SYSFS_MAGIC, unix.CGROUP_SUPER_MAGIC, unix.CGROUP2_SUPER_MAGIC, unix.DEBUGFS_MAGIC, unix.TRACEFS_MAGIC:
		return true
	}
	return false
}

// reopen gives a descriptor that can read this very inode. Opening a pipe could
// block, and opening a device could do anything, so those are refused first.
func (h *Handle) reopen() (inode.File, error) {
	if !h.Is(unix.S_IFREG) || h.onKernelFS() {
		return -1, fmt.Errorf("the image's %q is not a regular file; remove it from the image", h.Path)
	}
	// O_NONBLOCK, so that a lease that another process holds cannot stall us.
	fd, err := unix.Open("/proc/thread-self/fd/"+strconv.Itoa(h.FD()), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, fmt.Errorf("read the image's %q: %w", h.Path, err)
	}
	return inode.File(fd), nil
}

// ReadFile returns the contents of a regular file of at most limit bytes.
func (r *Root) ReadFile(containerPath string, limit int64) ([]byte, error) {
	h, err := r.Open(containerPath)
	if err != nil {
		return nil, err
	}
	defer h.Close()
	file, err := h.reopen()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if h.Size > limit {
		return nil, fmt.Errorf("the image's %q is larger than %d KiB; remove it from the image", containerPath, limit>>10)
	}
	data := make([]byte, h.Size)
	if _, err := file.ReadAt(data, 0); err != nil {
		return nil, fmt.Errorf("read the image's %q: %w", containerPath, err)
	}
	return data, nil
}
