package request

import (
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// NVIDIAMajor is the fixed major of NVIDIA's GPUs.
const NVIDIAMajor = 195

// nvidiaLastMinor leaves out the two control nodes, which share that major.
const nvidiaLastMinor = 253

// Grant is a GPU's device node that the engine gave the container.
type Grant struct {
	Major uint32 `json:"major"`
	Minor uint32 `json:"minor"`
	// Ruled means that the spec has settled the access, which may be less than
	// read and write. The hook then leaves it alone.
	Ruled bool `json:"-"`
}

// grants finds the GPU nodes in the spec. A privileged container is given all
// of the host's, so there only a node with a rule of its own was asked for.
func (s *Spec) grants() []Grant {
	var granted []Grant
	privileged := s.privileged()
	add := func(major, minor int64, bound bool) {
		if major != NVIDIAMajor || minor < 0 || minor > nvidiaLastMinor {
			return
		}
		ruled := slices.ContainsFunc(s.Linux.Resources.Devices, func(rule specs.LinuxDeviceCgroup) bool {
			return rule.Major != nil && *rule.Major == major && rule.Minor != nil && *rule.Minor == minor
		})
		if ruled || !privileged {
			granted = append(granted, Grant{Major: uint32(major), Minor: uint32(minor), Ruled: ruled || bound})
		}
	}
	for _, device := range s.Linux.Devices {
		if device.Type == "c" || device.Type == "u" {
			add(device.Major, device.Minor, false)
		}
	}
	// Rootless engines cannot make nodes, so they bind them. Anyone who may add
	// a volume can do the same, so a bind never gains access through the hook.
	for _, m := range s.Mounts {
		if number, ok := strings.CutPrefix(m.Source, "/dev/nvidia"); ok && IsBind(m) {
			if minor, err := strconv.ParseInt(number, 10, 32); err == nil {
				add(NVIDIAMajor, minor, true)
			}
		}
	}
	return granted
}

// privileged reports whether the container may open any device. Rootless
// engines write no device rules; there --privileged shows as CAP_SYS_ADMIN
// with nothing masked.
func (s *Spec) privileged() bool {
	rules := s.Linux.Resources.Devices
	if len(rules) == 0 {
		return len(s.Linux.MaskedPaths) == 0 && slices.Contains(s.Process.Capabilities.Bounding, "CAP_SYS_ADMIN")
	}
	wildcard := func(number *int64) bool { return number == nil || *number < 0 }
	for _, rule := range slices.Backward(rules) {
		if (rule.Type == "" || rule.Type == "a") && wildcard(rule.Major) && wildcard(rule.Minor) {
			return rule.Allow
		}
	}
	return false
}
