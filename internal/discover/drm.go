package discover

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/gpu-hook/gpu-hook/internal/request"
)

const (
	drmClass = "/sys/class/drm/"
	udevFix  = "run `udevadm trigger` on the host"
)

// drmNode takes a name such as renderD128 or card0, whose number is its minor.
// pci is empty for a device that udev gives no by-path link of its own.
func (h *Host) drmNode(name, pci string) (File, Usability) {
	role := "card"
	if strings.HasPrefix(name, "renderD") {
		role = "render"
	}
	minor, _ := strconv.ParseUint(strings.TrimLeftFunc(name, unicode.IsLetter), 10, 20)
	node, usability := h.usableNode("/dev/dri/"+name, request.DRMMajor, uint32(minor), readWrite, udevFix)
	if pci != "" {
		node.Paths = []string{"/dev/dri/by-path/pci-" + pci + "-" + role}
	}
	return node, usability
}

// drmNodes returns those of a sysfs device's nodes that the caller may use. No
// start fails for want of one.
func (h *Host) drmNodes(device, pci string, prefixes ...string) (nodes []File) {
	for _, name := range h.list(device + "/drm") {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			if node, usability := h.drmNode(name, pci); usability.Unusable == "" {
				nodes = append(nodes, node)
			}
		}
	}
	return nodes
}

// drmGPU is the GPU that a render node stands for.
func (h *Host) drmGPU(render string) GPU {
	var gpu GPU
	if device := h.linkName(drmClass+render, "device"); strings.Count(device, ":") == 2 {
		gpu.PCI = device
	}
	gpu.Node, gpu.Usability = h.drmNode(render, gpu.PCI)
	gpu.DRM = h.drmNodes(drmClass+render+"/device", gpu.PCI, "card")
	return gpu
}

func sortByPCI(gpus []GPU) {
	slices.SortFunc(gpus, func(a, b GPU) int { return cmp.Or(cmp.Compare(a.PCI, b.PCI), cmp.Compare(a.Node.Minor, b.Node.Minor)) })
}

func (h *Host) findIntelGPUs(d *Driver) {
	for _, name := range h.list(drmClass) {
		device := drmClass + name + "/device"
		if !strings.HasPrefix(name, "renderD") {
			continue
		}
		if module := h.linkName(device, "driver"); (module == "i915" || module == "xe") && h.readNumber(device+"/vendor") == VendorIDs[request.Intel] {
			gpu := h.drmGPU(name)
			gpu.Model = fmt.Sprintf("Intel GPU %04x (%s)", h.readNumber(device+"/device"), module)
			d.Module, d.GPUs = module, append(d.GPUs, gpu)
		}
	}
	sortByPCI(d.GPUs)
}
