package discover

import (
	"fmt"
	"strconv"

	"github.com/gpu-hook/gpu-hook/internal/request"
)

// Expected is a node that NVIDIA's loaded modules answer for. Nothing makes these
// but the first program that uses the driver.
type Expected struct {
	// HostPath leads to the node, and LinkPath to its name in /dev/char.
	HostPath, LinkPath, Name string
	Major, Minor             uint32
	Mode, UID, GID           uint32
}

// ExpectedNodes goes by the same procfs pages as nvidia-modprobe. It returns
// none if the site has told the module to leave the nodes to someone else.
func (h *Host) ExpectedNodes() (nodes []Expected, err error) {
	params, majors := h.readText("/proc/driver/nvidia/params"), h.Majors()
	if module, err := h.nvidiaModule(); module == "" || field(params, "ModifyDeviceFiles") == "0" {
		return nil, err
	}
	number := func(text, key string, byDefault uint32) uint32 {
		if value, err := strconv.ParseUint(field(text, key), 10, 32); err == nil {
			return uint32(value)
		}
		return byDefault
	}
	add := func(name string, major, minor uint32, settings string) {
		if major != 0 {
			nodes = append(nodes, Expected{
				HostPath: h.path("/dev") + name[len("/dev"):], LinkPath: fmt.Sprintf("%s/char/%d:%d", h.path("/dev"), major, minor), Name: name, Major: major, Minor: minor,
				Mode: number(settings, "DeviceFileMode", 0o666), UID: number(settings, "DeviceFileUID", 0), GID: number(settings, "DeviceFileGID", 0),
			})
		}
	}
	gpus, err := h.nvidiaGPUs(0)
	for _, gpu := range gpus {
		add(gpu.Node.Name, request.NVIDIAMajor, gpu.Node.Minor, params)
	}
	add("/dev/nvidiactl", request.NVIDIAMajor, 255, params)
	add("/dev/nvidia-modeset", majors["nvidia-modeset"], 254, params)
	add("/dev/nvidia-uvm", majors["nvidia-uvm"], 0, "")
	add("/dev/nvidia-uvm-tools", majors["nvidia-uvm"], 1, "")
	for _, pattern := range []string{"mig/*", "gpu*/mig/gi*/access", "gpu*/mig/gi*/ci*/access"} {
		for _, page := range h.glob(capabilityPages + pattern) {
			name, minor := h.capabilityNode(page)
			add(name, majors["nvidia-caps"], minor, h.readText(page))
		}
	}
	return nodes, err
}
