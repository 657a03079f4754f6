// Package cgroup lets a container open devices. It trusts the runtime's own
// filter, only ever adds to it, and leaves the cgroups above it alone.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"

	"github.com/moby/sys/userns"
	"github.com/opencontainers/cgroups"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/plan"
)

const mountPoint = "/sys/fs/cgroup"

// Allow adds devices to the filter of the cgroup that holds a process.
func Allow(pid int, devices []plan.Device) error {
	if len(devices) == 0 {
		return nil
	}
	err := allow(pid, devices)
	if errors.Is(err, fs.ErrPermission) && (unix.Geteuid() != 0 || userns.RunningInUserNS()) {
		logrus.Debugf("a rootless container has no device filter of its own: %v", err)
		return nil
	}
	if err != nil {
		return fmt.Errorf("allow the GPU in the container's cgroup: %w; give the engine the device nodes instead, as with --device", err)
	}
	return nil
}

func allow(pid int, devices []plan.Device) error {
	// What is mounted decides: /proc lists v1 controllers even in a v2 view.
	controller := "devices"
	if cgroups.IsCgroup2UnifiedMode() {
		controller = ""
	}
	theirs, err := cgroups.ParseCgroupFile("/proc/" + strconv.Itoa(pid) + "/cgroup")
	if err != nil {
		return err
	}
	ours, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
	if err != nil {
		return err
	}
	group := theirs[controller]
	if group == ours[controller] {
		// The filter there is the caller's, such as a job's, and is not ours to widen.
		logrus.Debugf("the container has no cgroup of its own")
		return nil
	}
	logrus.Debugf("allow %v in cgroup %q", devices, group)
	if controller == "" {
		return extendFilters(filepath.Join(mountPoint, group), devices)
	}
	return allowV1(group, devices)
}
