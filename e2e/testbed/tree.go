package testbed

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// Tree is a folder that stands for a host's or an image's root.
type Tree struct {
	T
	Root string
}

// Tree makes a new, empty one.
func (b *Bed) Tree(name string) Tree {
	b.serial++
	return Tree{b, Tree{b, b.Dir}.Mkdir(name + strconv.Itoa(b.serial))}
}

// Path leads to a path of the tree.
func (t Tree) Path(path string) string { return filepath.Join(t.Root, path) }

// Mkdir makes a folder and those above it, and returns its Path.
func (t Tree) Mkdir(path string) string {
	t.Helper()
	Must(t, os.MkdirAll(t.Path(path), 0o755))
	return t.Path(path)
}

// Remove takes away whatever is at the paths.
func (t Tree) Remove(paths ...string) {
	t.Helper()
	for _, path := range paths {
		Must(t, os.RemoveAll(t.Path(path)))
	}
}

func (t Tree) clear(path string) string {
	t.Helper()
	t.Mkdir(filepath.Dir(path))
	t.Remove(path)
	return t.Path(path)
}

// Write makes a file that anyone may read and run.
func (t Tree) Write(path, content string) {
	t.Helper()
	Must(t, os.WriteFile(t.clear(path), []byte(content), 0o755))
}

// Read returns a file's contents.
func (t Tree) Read(path string) string {
	t.Helper()
	content, err := os.ReadFile(t.Path(path))
	Must(t, err)
	return string(content)
}

// Copy brings in a file of the machine.
func (t Tree) Copy(source, path string) {
	t.Helper()
	t.Write(path, Tree{t, "/"}.Read(source))
}

// Link makes a symbolic link.
func (t Tree) Link(path, target string) {
	t.Helper()
	Must(t, os.Symlink(target, t.clear(path)))
}

// Node makes a character device that anyone may open.
func (t Tree) Node(path string, major, minor uint32) {
	t.Helper()
	Must(t, unix.Mknod(t.clear(path), unix.S_IFCHR, int(unix.Mkdev(major, minor))))
	Must(t, os.Chmod(t.Path(path), 0o666))
}

// Snapshot describes every entry, so that any change shows.
func (t Tree) Snapshot() map[string]string {
	t.Helper()
	entries := map[string]string{}
	Must(t, filepath.WalkDir(t.Root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		inside, description := path[len(t.Root):], info.Mode().String()
		if info.Mode().IsRegular() {
			description += fmt.Sprintf(" %d bytes %.8x", info.Size(), sha256.Sum256([]byte(t.Read(inside))))
		} else if target, err := os.Readlink(path); err == nil {
			description += " -> " + target
		}
		entries[inside] = description
		return nil
	}))
	return entries
}
