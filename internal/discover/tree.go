package discover

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/glob"
	"github.com/gpu-hook/gpu-hook/internal/inode"
)

// tree is a root under which absolute links resolve: a host's, or a driver's.
type tree struct{ root string }

// path leads from where this program runs to a path of the tree.
func (t tree) path(path string) string {
	if t.root == "/" {
		return path
	}
	return t.resolve(path)
}

// resolve is path with every link followed. It is slow. A link loop gives "",
// which then opens like a missing file.
func (t tree) resolve(path string) string {
	resolved, _ := securejoin.SecureJoin(t.root, path)
	return resolved
}

// Inside turns a File's HostPath into the path that the tree itself knows.
func (t tree) Inside(hostPath string) string {
	if t.root == "/" {
		return hostPath
	}
	return strings.TrimPrefix(hostPath, t.root)
}

// absent reports whether err only says that there is no such file.
func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR)
}

// readELF checks the file called name in a folder that path returned. It follows
// links, and returns where they end. inspect runs while the file is open.
func (t tree) readELF(folder, name string, inspect func(*File, *elfinfo.File) error) (File, error) {
	// O_NONBLOCK, so that a pipe with a library's name cannot hold up a start.
	const flags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC
	hostPath := folder + "/" + name
	fd, err := unix.Open(hostPath, flags, 0)
	if errors.Is(err, unix.ELOOP) {
		hostPath = t.resolve(t.Inside(hostPath))
		fd, err = unix.Open(hostPath, flags, 0)
	}
	if err != nil {
		return File{HostPath: hostPath}, err
	}
	defer unix.Close(fd)

	info, err := inode.Of(fd)
	found := fileAt(hostPath, info)
	if err != nil {
		return found, err
	}
	parsed, err := elfinfo.Read(inode.File(fd))
	if err != nil {
		return found, err
	}
	found.Name, found.Arch, found.SONAME, found.Needs = filepath.Base(hostPath), parsed.Arch, parsed.SONAME, parsed.Needed
	return found, inspect(&found, parsed)
}

func fileAt(hostPath string, info inode.Info) File {
	return File{HostPath: hostPath, ID: info.ID, Mode: info.Mode, UID: info.UID, GID: info.GID, Major: info.Major, Minor: info.Minor}
}

// stat describes a file of any type without opening it.
func (t tree) stat(path string) (File, error) {
	hostPath := t.path(path)
	info, err := inode.Stat(hostPath)
	return fileAt(hostPath, info), err
}

// statUnlinked is for a name that any user may have made, as in /tmp.
func (t tree) statUnlinked(path string) (File, error) {
	hostPath := filepath.Join(t.path(filepath.Dir(path)), filepath.Base(path))
	info, err := inode.At(unix.AT_FDCWD, hostPath, unix.AT_SYMLINK_NOFOLLOW)
	if err == nil && info.Is(unix.S_IFLNK) {
		err = errors.New("it is a link, which could lead a container to write anywhere")
	}
	return fileAt(hostPath, info), err
}

// readFile returns nothing, and no error, for a file that is absent.
func (t tree) readFile(path string) ([]byte, error) {
	data, err := inode.ReadFile(t.path(path))
	if absent(err) {
		return nil, nil
	}
	return data, err
}

// readText reads a sysfs attribute. One that cannot be read is empty.
func (t tree) readText(path string) string {
	text, _ := t.readFile(path)
	return strings.TrimSpace(string(text))
}

func (t tree) readNumber(path string) uint64 {
	number, _ := strconv.ParseUint(t.readText(path), 0, 64)
	return number
}

// linkName returns the last name of a sysfs link's target, or "".
func (t tree) linkName(folder, name string) string {
	target, err := os.Readlink(t.path(folder) + "/" + name)
	if err != nil {
		return ""
	}
	return filepath.Base(target)
}

// list returns a folder's names, sorted. One that cannot be read has none.
func (t tree) list(folder string) []string { return listFolder(t.path(folder)) }

func listFolder(hostPath string) []string {
	fd, err := unix.Open(hostPath, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	names, _ := inode.File(fd).Names(math.MaxInt)
	slices.Sort(names)
	return names
}

// Exists reports whether a path of the tree leads somewhere.
func (t tree) Exists(path string) bool { return unix.Access(t.path(path), unix.F_OK) == nil }

func (t tree) glob(pattern string) []string {
	return glob.Tree{List: t.list, Exists: t.Exists}.Expand(pattern)
}
