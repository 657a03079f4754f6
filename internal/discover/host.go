package discover

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/glob"
	"github.com/gpu-hook/gpu-hook/internal/inode"
)

// Host is the tree that holds a machine's /proc, /sys, /dev and libraries.
type Host struct {
	// SkipFiles leaves out libraries and programs.
	SkipFiles bool

	root string
	arch elfinfo.Arch
}

// OpenHost takes "/" for the running machine.
func OpenHost(root string) (*Host, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	if info, err := inode.Stat(root); err != nil || !info.Is(unix.S_IFDIR) {
		return nil, fmt.Errorf("the host root %q is not a folder; correct --host-root", root)
	}
	return &Host{root: root, arch: elfinfo.Native()}, nil
}

// path leads from where this program runs to a path of the host.
func (h *Host) path(path string) string {
	if h.root == "/" {
		return path
	}
	return h.resolve(path)
}

// resolve is path with every link followed, absolute ones inside the root. It
// is slow. A link loop gives "", which then opens like a missing file.
func (h *Host) resolve(path string) string {
	resolved, _ := securejoin.SecureJoin(h.root, path)
	return resolved
}

// Inside turns a File's HostPath into the path that the host itself knows.
func (h *Host) Inside(hostPath string) string {
	if h.root == "/" {
		return hostPath
	}
	return hostPath[len(h.root):]
}

// Root is the tree's path.
func (h *Host) Root() string { return h.root }

// Holds reports whether a path of this machine lies in the host's tree.
func (h *Host) Holds(path string) bool { return h.root == "/" || strings.HasPrefix(path, h.root+"/") }

// absent reports whether err only says that there is no such file.
func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR)
}

// readELF checks the file called name in a folder that path returned. It
// follows links, and returns where they end.
func (h *Host) readELF(folder, name string) (File, *elfinfo.File, error) {
	// O_NONBLOCK, so that a pipe with a library's name cannot hold up a start.
	const flags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC
	found := File{HostPath: folder + "/" + name}
	fd, err := unix.Open(found.HostPath, flags, 0)
	if errors.Is(err, unix.ELOOP) {
		found.HostPath = h.resolve(h.Inside(found.HostPath))
		fd, err = unix.Open(found.HostPath, flags, 0)
	}
	if err != nil {
		return found, nil, err
	}
	defer unix.Close(fd)

	info, err := inode.Of(fd)
	if err != nil {
		return found, nil, err
	}
	parsed, err := elfinfo.Read(inode.Reader(fd))
	if err != nil {
		return found, nil, err
	}
	if parsed.Arch != h.arch {
		return found, nil, fmt.Errorf("it is built for %s, not %s", parsed.Arch, h.arch)
	}
	found.Name, found.ID, found.Arch, found.Needs = filepath.Base(found.HostPath), info.ID, parsed.Arch, parsed.Needed
	found.Mode, found.GID = info.Mode, info.GID
	return found, parsed, nil
}

// readFile returns nothing, and no error, for a file that is absent.
func (h *Host) readFile(path string) ([]byte, error) {
	data, err := os.ReadFile(h.path(path))
	if absent(err) {
		return nil, nil
	}
	return data, err
}

// readNumber reads a sysfs attribute. One that is absent or no number gives 0.
func (h *Host) readNumber(path string) uint64 {
	text, _ := h.readFile(path)
	number, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 0, 64)
	return number
}

// list returns a folder's names, sorted. One that cannot be read has none.
func (h *Host) list(folder string) (names []string) {
	entries, _ := os.ReadDir(h.path(folder))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// Exists reports whether a path of the host leads somewhere.
func (h *Host) Exists(path string) bool { return unix.Access(h.path(path), unix.F_OK) == nil }

// Glob expands a pattern to paths of the host.
func (h *Host) Glob(pattern string) []string {
	return glob.Tree{List: h.list, Exists: h.Exists}.Expand(pattern)
}

// node describes a character device without opening it.
func (h *Host) node(path string) (File, error) {
	node := File{Kind: Device, Name: path, HostPath: h.path(path)}
	info, err := inode.Stat(node.HostPath)
	if err != nil {
		return node, err
	}
	if !info.Is(unix.S_IFCHR) {
		return node, errors.New("it is not a character device")
	}
	node.ID, node.Major, node.Minor, node.Mode, node.GID = info.ID, info.Major, info.Minor, info.Mode, info.GID
	return node, nil
}
