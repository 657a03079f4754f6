package discover

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"
)

const capabilityPages = "/proc/driver/nvidia/capabilities/"

// slices lists a GPU's MIG devices, in the order of their instances' IDs.
func (h *Host) slices(minor uint32) (all []Slice) {
	folder := capabilityPages + "gpu" + strconv.Itoa(int(minor)) + "/mig/"
	var major uint32
	for _, gpuInstance := range h.list(folder) {
		for _, computeInstance := range h.list(folder + gpuInstance) {
			var s Slice
			if _, err := fmt.Sscanf(gpuInstance+computeInstance, "gi%dci%d", &s.GPUInstance, &s.ComputeInstance); err != nil {
				continue
			}
			if major == 0 {
				major = h.Majors()["nvidia-caps"]
			}
			for _, page := range []string{gpuInstance, gpuInstance + "/" + computeInstance} {
				name, number := h.capabilityNode(folder + page + "/access")
				node, usability := h.usableNode(name, major, number, unix.R_OK, PrepareFix)
				s.Nodes, s.Usability = append(s.Nodes, node), cmp.Or(s.Usability, usability)
			}
			all = append(all, s)
		}
	}
	slices.SortFunc(all, func(a, b Slice) int {
		return cmp.Or(cmp.Compare(a.GPUInstance, b.GPUInstance), cmp.Compare(a.ComputeInstance, b.ComputeInstance))
	})
	// Like GPUs, slices are counted among those that the caller may use.
	next := 0
	for i := range all {
		if all[i].Index = -1; !all[i].Withheld {
			all[i].Index = next
			next++
		}
	}
	return all
}

// capabilityNode returns the node that a capability's procfs page names.
func (h *Host) capabilityNode(page string) (name string, minor uint32) {
	number, _ := strconv.ParseUint(field(h.readText(page), "DeviceFileMinor"), 10, 20)
	return fmt.Sprint("/dev/nvidia-caps/nvidia-cap", number), uint32(number)
}

// nameSlices runs the host's nvidia-smi, because only NVML knows a slice's UUID.
// If that fails the slices stay without, and can still be had by index.
func (h *Host) nameSlices(d, tools *Driver) {
	at := slices.IndexFunc(tools.Files, func(f File) bool { return f.Name == "nvidia-smi" })
	if at < 0 || tools.lacksLibraries() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	command := exec.CommandContext(ctx, tools.Files[at].HostPath, "-L")
	command.Dir, command.Env = "/", []string{"LD_LIBRARY_PATH=" + filepath.Dir(tools.Files[0].HostPath)}
	output, err := command.Output()
	if err != nil {
		logrus.Warnf("MIG slices have no UUIDs, because `nvidia-smi -L` failed: %v; name them as GPU:SLICE", err)
	}
	uuids := parseSliceUUIDs(string(output))
	for i, gpu := range d.GPUs {
		for j, s := range gpu.Slices {
			if named := uuids[gpu.UUID]; s.Index >= 0 && s.Index < len(named) {
				d.GPUs[i].Slices[j].UUID = named[s.Index]
			}
		}
	}
}

// parseSliceUUIDs reads `nvidia-smi -L`, which lists each GPU's slices in order below it.
func parseSliceUUIDs(listing string) map[string][]string {
	uuids, gpu := map[string][]string{}, ""
	for line := range strings.Lines(listing) {
		_, uuid, _ := strings.Cut(line, "(UUID: ")
		if uuid, _, _ = strings.Cut(uuid, ")"); strings.HasPrefix(uuid, "MIG-") {
			uuids[gpu] = append(uuids[gpu], uuid)
		} else if uuid != "" {
			gpu = uuid
		}
	}
	return uuids
}
