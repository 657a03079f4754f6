package inode

import (
	"errors"
	"io"
	"io/fs"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// File reads a descriptor without the set-up that an os.File costs: its poller
// takes six system calls a file, and its finalizer a goroutine.
type File int

// Open opens a file for reading.
func Open(path string) (File, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return File(fd), nil
}

// Close cannot lose anything, because nothing was written.
func (fd File) Close() { unix.Close(int(fd)) }

// Read implements io.Reader.
func (fd File) Read(p []byte) (int, error) {
	for {
		switch n, err := unix.Read(int(fd), p); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return 0, err
		case n == 0:
			return 0, io.EOF
		default:
			return n, nil
		}
	}
}

// ReadAt implements io.ReaderAt for a regular file.
func (fd File) ReadAt(p []byte, offset int64) (int, error) {
	for done := 0; ; {
		n, err := unix.Pread(int(fd), p[done:], offset+int64(done))
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return done, err
		case done+n == len(p):
			return len(p), nil
		case n == 0:
			return done, io.EOF
		default:
			done += n
		}
	}
}

// Names lists a folder in no order, and stops soon after limit names.
func (fd File) Names(limit int) (names []string, err error) {
	var records [4 << 10]byte
	for len(names) <= limit {
		switch n, err := unix.Getdents(int(fd), records[:]); {
		case errors.Is(err, unix.EINTR):
		case err != nil || n == 0:
			return names, err
		default:
			_, _, names = syscall.ParseDirent(records[:n], -1, names)
		}
	}
	return names, nil
}

// ReadFile is os.ReadFile on a File.
func ReadFile(path string) ([]byte, error) {
	file, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// sysfs claims a page for each file, so the size is asked for only if this is too little.
	data := make([]byte, 0, 512)
	for {
		if len(data) == cap(data) {
			info, _ := Of(int(file)) // procfs tells none either
			data = slices.Grow(data, max(int(info.Size)+1-len(data), len(data)))
		}
		n, err := file.Read(data[len(data):cap(data)])
		if data = data[:len(data)+n]; errors.Is(err, io.EOF) {
			return data, nil
		} else if err != nil {
			return nil, &fs.PathError{Op: "read", Path: path, Err: err}
		}
	}
}
