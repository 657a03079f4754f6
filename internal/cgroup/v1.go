package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/opencontainers/cgroups"

	"github.com/gpu-hook/gpu-hook/internal/plan"
)

func allowV1(group string, devices []plan.Device) error {
	file, err := openAllowList(group)
	if cgroups.IsNotFound(err) {
		return nil // no controller, so nothing is denied
	}
	if err != nil {
		return err
	}
	defer file.Close()
	for _, d := range devices {
		// The kernel takes one rule a write.
		if _, err := fmt.Fprintf(file, "c %d:%d rw", d.Major, d.Minor); err != nil {
			return err
		}
	}
	return nil
}

// openAllowList reads the mount table only if it must; a busy node's is long.
func openAllowList(group string) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(mountPoint, "devices", group, "devices.allow"), os.O_WRONLY, 0)
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	mounted, root, err := cgroups.FindCgroupMountpointAndRoot("", "devices")
	if err != nil {
		return nil, err
	}
	// Inside another container, only a part of the hierarchy is mounted.
	below, err := filepath.Rel(root, group)
	if err != nil {
		return nil, err
	}
	return os.OpenFile(filepath.Join(mounted, below, "devices.allow"), os.O_WRONLY, 0)
}
