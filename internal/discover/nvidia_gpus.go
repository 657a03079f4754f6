package discover

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/cuda"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

const nvidiaGPUs = "/proc/driver/nvidia/gpus/"

// nvidiaGPUs reads each GPU's page. For that the module wakes the GPU, takes its
// own locks and reads PCI registers, which is 0.3 ms a GPU in a virtual machine.
func (h *Host) nvidiaGPUs(capabilities request.Capabilities) ([]GPU, error) {
	// The names are PCI addresses of fixed width, so they come in PCI order.
	addresses := h.list(nvidiaGPUs)
	gpus := make([]GPU, 0, len(addresses))
	for _, address := range addresses {
		text, err := h.readFile(nvidiaGPUs + address + "/information")
		if err != nil {
			return nil, fmt.Errorf("describe GPU %s: %w; look for NVRM lines in dmesg", address, err)
		}
		gpu, minor, ok := parseInformation(string(text))
		if !ok {
			continue
		}
		gpu.PCI, gpu.Capability = address, cuda.CapabilityOf(uint16(h.readNumber(pciDevices+address+"/device")))
		h.findNodes(&gpu, minor)
		if capabilities.HasAny(request.Graphics | request.Display) {
			gpu.DRM = h.drmNodes(pciDevices+address, address, "card", "renderD")
		}
		gpus = append(gpus, gpu)
	}
	return gpus, nil
}

// anonymousGPUs reads no page. The module has a folder, named for the minor, for
// each GPU that it has started and still has. It returns nil unless that is all of
// them, and no message will have to name one.
func (h *Host) anonymousGPUs() (gpus []GPU) {
	for _, name := range h.list(capabilityPages) {
		number, isGPU := strings.CutPrefix(name, "gpu")
		if !isGPU {
			continue
		}
		var gpu GPU
		minor, err := strconv.ParseUint(number, 10, 8)
		if h.findNodes(&gpu, uint32(minor)); err != nil || gpu.Unusable != "" {
			return nil
		}
		gpus = append(gpus, gpu)
	}
	if len(gpus) != len(h.list(nvidiaGPUs)) {
		return nil
	}
	return gpus
}

// AddModels gives an anonymous driver's GPUs their models and compute
// capabilities, and puts them first in gpus, in PCI order.
func (h *Host) AddModels(gpus []GPU) error {
	described, err := h.nvidiaGPUs(0)
	for _, known := range described {
		if at := slices.IndexFunc(gpus, func(gpu GPU) bool { return gpu.Node.Name == known.Node.Name }); at >= 0 {
			gpus[0], gpus[at] = gpus[at], gpus[0]
			gpus[0].Model, gpus[0].Capability = known.Model, known.Capability
			gpus = gpus[1:]
		}
	}
	return err
}

func (h *Host) findNodes(gpu *GPU, minor uint32) {
	gpu.Node, gpu.Usability = h.usableNode("/dev/nvidia"+strconv.Itoa(int(minor)), request.NVIDIAMajor, minor, readWrite, PrepareFix)
	gpu.Slices = h.slices(minor)
}

// parseInformation reads a GPU's procfs page. It reports false for a GPU that
// nvidia-smi would not count.
func parseInformation(text string) (gpu GPU, minor uint32, ok bool) {
	if field(text, "GPU Excluded") == "Yes" || field(text, "Blacklisted") == "Yes" {
		return GPU{}, 0, false
	}
	gpu.Model = field(text, "Model")
	// Some GPUs show question marks until a program has opened them.
	if uuid := field(text, "GPU UUID"); !strings.Contains(uuid, "?") {
		gpu.UUID = uuid
	}
	number, err := strconv.ParseUint(field(text, "Device Minor"), 10, 8)
	return gpu, uint32(number), err == nil
}

// field reads one of the "Key: value" lines of the module's procfs pages.
func field(text, key string) string {
	for line := range strings.Lines(text) {
		if name, value, _ := strings.Cut(line, ":"); name == key {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
