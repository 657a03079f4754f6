// Package cgroup lets a container open devices. It trusts the runtime's own
// filter, only ever adds to it, and leaves the cgroups above the container's alone.
package cgroup

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/userns"
	"github.com/opencontainers/cgroups"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/plan"
)

const mountPoint = "/sys/fs/cgroup"

// Container names the cgroup that a runtime has made.
type Container struct {
	PID int
	ID  string
	// CgroupsPath is the spec's.
	CgroupsPath string
}

// Rootless reports whether this process, like the runtime that ran it, lacks the
// privilege to filter devices.
func Rootless() bool { return unix.Geteuid() != 0 || userns.RunningInUserNS() }

// Allow adds devices to the container's filter, for as long as it runs.
func (c Container) Allow(devices []plan.Device) error {
	if len(devices) == 0 || Rootless() {
		return nil
	}
	if err := c.allow(devices); err != nil {
		return fmt.Errorf("allow the GPU in the container's cgroup: %w; have the engine add the nodes, through CDI or the runtime wrapper", err)
	}
	return nil
}

func (c Container) allow(devices []plan.Device) error {
	// What is mounted decides: /proc lists v1 controllers even in a v2 view.
	controller := "devices"
	if cgroups.IsCgroup2UnifiedMode() {
		controller = ""
	}
	theirs, err := cgroups.ParseCgroupFile("/proc/" + strconv.Itoa(c.PID) + "/cgroup")
	if err != nil {
		return err
	}
	ours, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
	if err != nil {
		return err
	}
	group := theirs[controller]
	if strings.HasPrefix(ours[controller]+"/", strings.TrimSuffix(group, "/")+"/") {
		// The filter there is the caller's, such as a job's, and is not ours to widen.
		logrus.Debugf("the container has no cgroup of its own")
		return nil
	}
	logrus.Debugf("allow %v in cgroup %q", devices, group)
	if unit := c.scope(group); unit != "" {
		if err := tellSystemd(unit, devices); err != nil {
			logrus.Warnf("systemd could not be told of the GPU: %v; restart the container if a daemon-reload takes it away", err)
		}
	}
	switch devices = slices.DeleteFunc(slices.Clone(devices), func(d plan.Device) bool { return d.InSpec }); {
	case len(devices) == 0:
		return nil
	case controller == "":
		return extendFilters(filepath.Join(mountPoint, group), devices)
	}
	return allowV1(group, devices)
}
