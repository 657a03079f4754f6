package request

import (
	"fmt"
	"slices"
	"strings"
)

// Capabilities is a set of driver features.
type Capabilities uint16

// The bits are in the order of capabilityNames.
const (
	// NVIDIA's words.
	Compute Capabilities = 1 << iota
	Utility
	Graphics
	Display
	Video
	NGX
	Compat32

	// HostLibraries brings the host's ROCm or oneAPI.
	HostLibraries

	// The extras reach beyond the chosen GPUs.
	MPS
	GDS
	GDRCopy
	InfiniBand
	NVSwitch
	MIGConfig
	MIGMonitor

	DefaultCapabilities = Compute | Utility
	// AllCapabilities is what "all" means. The others are only had by name.
	AllCapabilities = HostLibraries - 1
	Extras          = MIGMonitor<<1 - MPS
)

var capabilityNames = []string{
	"compute", "utility", "graphics", "display", "video", "ngx", "compat32", "host-libraries",
	"mps", "gds", "gdrcopy", "infiniband", "nvswitch", "mig-config", "mig-monitor",
}

// ParseCapabilities reads a comma-separated list.
func ParseCapabilities(list string) (Capabilities, error) {
	var set Capabilities
	for _, word := range splitList(list) {
		name := strings.ToLower(word)
		switch bit := slices.Index(capabilityNames, name); {
		case bit >= 0:
			set |= 1 << bit
		case name == "all":
			set |= AllCapabilities
		default:
			return 0, fmt.Errorf("unknown capability %q; use all, or some of %s", word, AllCapabilities|HostLibraries|Extras)
		}
	}
	return set, nil
}

// HasAny reports whether the two sets overlap.
func (c Capabilities) HasAny(other Capabilities) bool { return c&other != 0 }

func (c Capabilities) String() string {
	var names []string
	for bit, name := range capabilityNames {
		if c.HasAny(1 << bit) {
			names = append(names, name)
		}
	}
	return strings.Join(names, ",")
}

// MarshalText gives the form that ParseCapabilities reads.
func (c Capabilities) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// splitList splits at commas, and forgives stray spaces and empty items.
func splitList(list string) []string {
	var items []string
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
