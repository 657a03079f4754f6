package request

import (
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// The fixed majors of NVIDIA's GPUs and of DRM nodes.
const (
	NVIDIAMajor = 195
	DRMMajor    = 226
)

// firstRenderMinor leaves out card nodes, which give no GPU to compute on.
const firstRenderMinor = 128

// nvidiaLastMinor leaves out the two control nodes, which share that major.
const nvidiaLastMinor = 253

// Grant is a GPU's device node that the engine gave the container.
type Grant struct {
	Major uint32 `json:"major"`
	Minor uint32 `json:"minor"`
	// Bound means that it is a mount, which anyone who may add a volume can ask
	// for. So it never gains access through the hook.
	Bound bool `json:"-"`
}

// RuleNames reports whether a rule is for this character device alone.
func RuleNames(rule specs.LinuxDeviceCgroup, major, minor uint32) bool {
	return rule.Type != "b" && rule.Major != nil && *rule.Major == int64(major) && rule.Minor != nil && *rule.Minor == int64(minor)
}

// RuleFor returns the spec's last rule that is for this device alone.
func (s *Spec) RuleFor(major, minor uint32) (specs.LinuxDeviceCgroup, bool) {
	for _, rule := range slices.Backward(s.Linux.Resources.Devices) {
		if RuleNames(rule, major, minor) {
			return rule, true
		}
	}
	return specs.LinuxDeviceCgroup{}, false
}

// grants finds the GPU nodes in the spec. A privileged container is given all
// of the host's, so there only a node with a rule of its own was asked for.
func (s *Spec) grants() []Grant {
	var granted []Grant
	privileged := s.privileged()
	add := func(major, minor int64, bound bool) {
		if (major != NVIDIAMajor || minor < 0 || minor > nvidiaLastMinor) && (major != DRMMajor || minor < firstRenderMinor) {
			return
		}
		if _, ruled := s.RuleFor(uint32(major), uint32(minor)); ruled || !privileged && (!bound || len(s.Linux.Resources.Devices) == 0) {
			granted = append(granted, Grant{Major: uint32(major), Minor: uint32(minor), Bound: bound})
		}
	}
	for _, device := range s.Linux.Devices {
		if device.Type == "c" || device.Type == "u" {
			add(device.Major, device.Minor, false)
		}
	}
	// Rootless engines cannot make nodes, so they bind them, and write no rules.
	for _, m := range s.Mounts {
		if !strings.Contains(m.Source, "/dev/") || !IsBind(m) {
			continue
		}
		for prefix, major := range map[string]int64{"/dev/nvidia": NVIDIAMajor, "/dev/dri/renderD": DRMMajor} {
			if at := strings.LastIndex(m.Source, prefix); at >= 0 {
				if minor, err := strconv.ParseInt(m.Source[at+len(prefix):], 10, 32); err == nil {
					add(major, minor, true)
				}
			}
		}
	}
	return granted
}

// HasNode reports whether the spec puts a device or a mount at this path.
func (s *Spec) HasNode(path string) bool {
	return slices.ContainsFunc(s.Linux.Devices, func(d specs.LinuxDevice) bool { return d.Path == path }) ||
		slices.ContainsFunc(s.Mounts, func(m specs.Mount) bool { return m.Destination == path })
}

// privileged reports whether the container may open any device. Rootless
// engines write no device rules; there --privileged shows as CAP_SYS_ADMIN
// with nothing masked.
func (s *Spec) privileged() bool {
	rules := s.Linux.Resources.Devices
	if len(rules) == 0 {
		return len(s.Linux.MaskedPaths) == 0 && s.hasSysAdmin()
	}
	wildcard := func(number *int64) bool { return number == nil || *number < 0 }
	for _, rule := range slices.Backward(rules) {
		if (rule.Type == "" || rule.Type == "a") && wildcard(rule.Major) && wildcard(rule.Minor) {
			return rule.Allow
		}
	}
	return false
}

func (s *Spec) hasSysAdmin() bool {
	return slices.Contains(s.Process.Capabilities.Bounding, "CAP_SYS_ADMIN")
}
