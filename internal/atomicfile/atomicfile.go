// Package atomicfile changes files of the host so that a reader, or a crash,
// finds the old one or the new one, whole. It trusts the folders that it is given.
//
// Temporary names are fixed, so a run clears up after a killed one; the
// libraries for this pick random ones, and do not keep a file's owner.
package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// Write keeps the mode and owner of a file that exists. Anyone may read a new one.
func Write(path string, data []byte) error {
	return Replace(path, func(temporary string) error {
		file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		mode := fs.FileMode(0o644)
		if old, statErr := os.Stat(path); statErr == nil {
			mode = old.Mode().Perm()
			if owner, ok := old.Sys().(*syscall.Stat_t); ok && os.Geteuid() == 0 {
				err = file.Chown(int(owner.Uid), int(owner.Gid))
			}
		}
		_, writeErr := file.Write(data)
		return errors.Join(err, writeErr, file.Chmod(mode), file.Sync(), file.Close())
	})
}

// Symlink makes or replaces a link.
func Symlink(target, path string) error {
	return Replace(path, func(temporary string) error { return os.Symlink(target, temporary) })
}

// Replace has create make a temporary name, and renames that to path.
func Replace(path string, create func(temporary string) error) error {
	temporary := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".new")
	_ = os.Remove(temporary) // usually absent
	err := create(temporary)
	if err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		_ = os.Remove(temporary)
	}
	return err
}

// MkdirAll makes folders that anyone may read, whatever the umask. It follows a
// link to where a folder has yet to be made.
func MkdirAll(path string) error {
	path, err := resolve(path)
	if err != nil {
		return err
	}
	defer syscall.Umask(syscall.Umask(0o022))
	return os.MkdirAll(path, 0o755)
}

// WriteThroughLinks is Write for a path that a user typed: it changes the file
// that a link leads to, and makes any missing folder.
func WriteThroughLinks(path string, data []byte) error {
	path, err := resolve(path)
	if err == nil {
		err = MkdirAll(filepath.Dir(path))
	}
	if err != nil {
		return err
	}
	return Write(path, data)
}

// resolve also follows a link whose target does not exist yet.
func resolve(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return securejoin.SecureJoin("/", path)
}
