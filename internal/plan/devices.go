package plan

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/discover"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// NodesFor lists the nodes that some of the supply's GPUs need.
func (s *Supply) NodesFor(gpus []discover.GPU) (nodes []discover.File) {
	nodes = slices.Grow(nodes, len(gpus))
	for _, gpu := range gpus {
		nodes = append(append(nodes, gpu.Node), gpu.DRM...)
		for _, slice := range gpu.Slices {
			nodes = append(nodes, slice.Nodes...)
		}
	}
	for _, driver := range s.Drivers {
		for _, file := range driver.Files {
			if file.Kind == discover.Device && hasVendor(gpus, driver.Vendor) {
				nodes = append(nodes, file)
			}
		}
	}
	// Slices of one GPU instance share a node.
	seen := make(map[string]bool, len(nodes))
	return slices.DeleteFunc(nodes, func(node discover.File) bool {
		defer func() { seen[node.Name] = true }()
		return seen[node.Name]
	})
}

func (s *Supply) devices() (devices []Device) {
	for _, node := range s.Nodes {
		d := Device{Path: node.Name, HostPath: node.HostPath, Major: node.Major, Minor: node.Minor, Access: "rw"}
		rule, ruled := s.Spec.RuleFor(node.Major, node.Minor)
		bound := slices.ContainsFunc(s.Request.Granted, func(g request.Grant) bool { return g.Bound && g.Major == node.Major && g.Minor == node.Minor })
		switch {
		case ruled && rule.Allow:
			// The spec has settled the access, which may be less than read and write.
			d.Access, d.InSpec = rule.Access, true
		case ruled || bound:
			continue
		}
		devices = append(devices, d)
	}
	return devices
}

// MaskVariable makes CUDA use only some of the GPUs that it can open.
const MaskVariable = "CUDA_VISIBLE_DEVICES"

// RenumberedMask mends a mask that a job passed on with the host's numbers, such
// as 4,5. In the container those GPUs are 0 and 1, and CUDA would find none.
func (s *Supply) RenumberedMask() (mask string, stale bool) {
	if mask = s.Spec.Getenv(MaskVariable); mask == "" {
		return "", false
	}
	items, gpus := strings.Split(mask, ","), ofVendor(s.GPUs, request.NVIDIA)
	for _, numberOf := range []func(discover.GPU) int{func(g discover.GPU) int { return g.Index }, func(g discover.GPU) int { return g.HostIndex }} {
		var inside []string
		stale = false
		for _, item := range items {
			index, isIndex := parseIndex(item)
			if at := slices.IndexFunc(gpus, func(g discover.GPU) bool { return numberOf(g) == index }); isIndex && at >= 0 {
				inside, stale = append(inside, strconv.Itoa(at)), stale || index >= len(gpus)
			}
		}
		if len(inside) == len(items) {
			return strings.Join(inside, ","), stale
		}
	}
	return "", false
}
