package image

import (
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cyphar/filepath-securejoin/pathrs-lite"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/inode"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// Mount IDs that the kernel never gives out, for mounts that do not exist yet.
const (
	previewOwnMount = math.MaxUint64 - iota
	previewOtherMount
)

// pendingMount returns the spec's mount that will hold a path, going by its text.
func (r *Root) pendingMount(containerPath string) *specs.Mount {
	containerPath = path.Clean(containerPath)
	for i, m := range slices.Backward(r.spec.Mounts) {
		if rest, ok := strings.CutPrefix(containerPath, m.Destination); ok && (rest == "" || rest[0] == '/') {
			return &r.spec.Mounts[i]
		}
	}
	return nil
}

// openPending looks into a bind's source. Any other mount is an empty folder.
func (r *Root) openPending(m *specs.Mount, containerPath string) (*Handle, error) {
	rest := strings.TrimPrefix(path.Clean(containerPath), m.Destination)
	if !request.IsBind(*m) {
		if rest != "" {
			return nil, &fs.PathError{Op: "open", Path: containerPath, Err: unix.ENOENT}
		}
		empty := &Handle{fd: noFile, Path: containerPath, Info: inode.Info{Mode: unix.S_IFDIR, MountID: previewOtherMount}}
		if isTmpfs(m) && slices.Contains(ownFolders, m.Destination[1:]) {
			empty.MountID = previewOwnMount
		}
		return empty, nil
	}
	var file *os.File
	var err error
	if rest == "" {
		file, err = os.OpenFile(m.Source, unix.O_PATH, 0)
	} else {
		file, err = pathrs.OpenInRoot(m.Source, rest)
	}
	if err != nil {
		return nil, err
	}
	h, err := handleFromFile(file, containerPath)
	if err == nil {
		h.MountID = previewOtherMount
	}
	return h, err
}

// child is Handle.Child, with a preview's mounts taken into account.
func (r *Root) child(folder *Handle, name string) (*Handle, error) {
	if !r.preview {
		return folder.Child(name)
	}
	if full := path.Join(folder.Path, name); r.pendingMount(full) != r.pendingMount(folder.Path) {
		return r.Open(full)
	}
	h, err := folder.Child(name)
	if err == nil && folder.MountID == previewOtherMount {
		h.MountID = previewOtherMount
	}
	return h, err
}
