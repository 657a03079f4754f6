package discover

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

const kfdNodes = "/sys/class/kfd/kfd/topology/nodes/"

// kfdNode is the part of a KFD node's properties that identifies a GPU or a partition.
type kfdNode struct{ renderMinor, uniqueID, domain, location, target uint64 }

func parseKFDNode(text string) (node kfdNode) {
	fields := map[string]*uint64{
		"drm_render_minor": &node.renderMinor, "unique_id": &node.uniqueID, "domain": &node.domain,
		"location_id": &node.location, "gfx_target_version": &node.target,
	}
	for line := range strings.Lines(text) {
		if name, value, _ := strings.Cut(strings.TrimSpace(line), " "); fields[name] != nil {
			*fields[name], _ = strconv.ParseUint(value, 10, 64) // a bad number counts as none
		}
	}
	return node
}

func (h *Host) findAMDGPUs(d *Driver) {
	for _, name := range h.list(kfdNodes) {
		d.Module = "amdgpu"
		// The kernel refuses to describe a node that the caller's device cgroup denies.
		node := parseKFDNode(h.readText(kfdNodes + name + "/properties"))
		if node.renderMinor == 0 {
			continue // a CPU
		}
		render := fmt.Sprint("renderD", node.renderMinor)
		gpu := h.drmGPU(render)
		// A partition is a platform device. Kernels put its number in the location's
		// function bits or in its top four, so neither is part of the address.
		gpu.PCI = cmp.Or(gpu.PCI, fmt.Sprintf("%04x:%02x:%02x.0", node.domain, node.location>>8&0xff, node.location>>3&0x1f))
		gpu.Model = cmp.Or(h.readText(pciDevices+gpu.PCI+"/product_name"), fmt.Sprintf("AMD gfx%d%x%x", node.target/10000, node.target/100%100, node.target%100))
		if node.uniqueID != 0 {
			gpu.UUID = fmt.Sprintf("GPU-%016x", node.uniqueID) // as rocminfo shows it
		}
		d.GPUs = append(d.GPUs, gpu)
	}
	sortByPCI(d.GPUs)
}
