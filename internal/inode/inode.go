// Package inode says which file a name or a handle leads to. It trusts the kernel.
package inode

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// ID tells files apart, in any mount namespace and under any name.
type ID struct{ Device, Number uint64 }

// Info is the part of statx(2) that this program goes by.
type Info struct {
	ID
	Mode     uint32
	UID, GID uint32
	Size     int64
	// HardLinked means that the file has several names.
	HardLinked   bool
	Major, Minor uint32 // of a device node
	// MountID is zero before Linux 5.8.
	MountID uint64
}

// At describes name in the folder dirfd; flags are those of statx(2).
func At(dirfd int, name string, flags int) (Info, error) {
	var s unix.Statx_t
	err := unix.Statx(dirfd, name, flags, unix.STATX_BASIC_STATS|unix.STATX_MNT_ID, &s)
	if errors.Is(err, unix.ENOSYS) {
		var old unix.Stat_t
		if err = unix.Fstatat(dirfd, name, &old, flags); err == nil {
			return Info{ID: ID{old.Dev, old.Ino}, Mode: old.Mode, UID: old.Uid, GID: old.Gid, Size: old.Size, HardLinked: old.Nlink > 1, Major: unix.Major(old.Rdev), Minor: unix.Minor(old.Rdev)}, nil
		}
	}
	if err != nil {
		return Info{}, &fs.PathError{Op: "stat", Path: name, Err: err}
	}
	return Info{
		ID:   ID{unix.Mkdev(s.Dev_major, s.Dev_minor), s.Ino},
		Mode: uint32(s.Mode), UID: s.Uid, GID: s.Gid, Size: int64(s.Size), HardLinked: s.Nlink > 1,
		Major: s.Rdev_major, Minor: s.Rdev_minor, MountID: s.Mnt_id,
	}, nil
}

// Of describes an open file.
func Of(fd int) (Info, error) { return At(fd, "", unix.AT_EMPTY_PATH) }

// Stat describes what path leads to.
func Stat(path string) (Info, error) { return At(unix.AT_FDCWD, path, 0) }

// Is reports whether the file has this type, such as unix.S_IFREG.
func (i Info) Is(fileType uint32) bool { return i.Mode&unix.S_IFMT == fileType }

// OpenToAll reports whether any user may read and write a file of this mode.
func OpenToAll(mode uint32) bool { return mode&0o006 == 0o006 }
