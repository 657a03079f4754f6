package discover

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/gpu-hook/gpu-hook/internal/cuda"
	"github.com/gpu-hook/gpu-hook/internal/request"
	"github.com/gpu-hook/gpu-hook/internal/version"
)

const nvidiaGPUs = "/proc/driver/nvidia/gpus/"

// PrepareFix is the remedy for a node of NVIDIA's that is missing or stale.
const PrepareFix = "run `gpu-hook prepare` on the host, as gpu-hook-prepare.service does at boot"

func (h *Host) nvidia(query Query) (*Driver, error) {
	var gpus []GPU
	var gpusErr error
	var described sync.WaitGroup
	// The module takes 0.2 ms to describe each GPU. Only a search for libraries is worth a second thread.
	if describe := func() { gpus, gpusErr = h.nvidiaGPUs(query.Capabilities) }; query.NodesOnly {
		describe()
	} else {
		described.Go(describe)
	}

	entries, err := h.entriesFor(request.NVIDIA, "nvidia")
	if err != nil {
		return nil, err
	}
	for _, channel := range query.Channels {
		name := fmt.Sprint("/dev/nvidia-caps-imex-channels/channel", channel)
		entries = append(entries, entry{name: name, kind: Device, capabilities: query.Capabilities, options: options{required: true}})
	}
	module, err := h.nvidiaModule()
	if err != nil {
		return nil, err
	}
	d := h.nvidiaFiles(module, entries, query)
	if described.Wait(); gpusErr != nil {
		return nil, gpusErr
	}
	if d.GPUs = gpus; len(gpus) == 0 || d.lacksLibraries() {
		if other, err := h.otherPlatform(query); other != nil || err != nil {
			return other, err
		}
	}
	number(d)
	d.CUDA = cuda.SupportedBy(d.Version)
	if query.SliceUUIDs && slices.ContainsFunc(gpus, func(gpu GPU) bool { return len(gpu.Slices) > 0 }) {
		h.nameSlices(d, h.nvidiaFiles(module, entries, Query{Capabilities: request.Utility}))
	}
	return d, nil
}

// nvidiaFiles takes all files from one tree: the first that has the libraries.
func (h *Host) nvidiaFiles(module string, entries []entry, query Query) *Driver {
	in := func(root tree) *Driver {
		d := &Driver{Vendor: request.NVIDIA, Module: module, Version: module}
		h.findFiles(root, d, entries, query)
		return d
	}
	if h.Config.DriverRoot.Path != "" {
		return in(h.driverRoots()[0])
	}
	d := in(h.tree)
	if d.lacksLibraries() {
		for _, root := range h.driverRoots() {
			if other := in(root); !other.lacksLibraries() {
				return other
			}
		}
	}
	return d
}

func (d *Driver) lacksLibraries() bool {
	return slices.ContainsFunc(d.Missing, func(m Missing) bool { return m.Kind == Library })
}

func (h *Host) nvidiaModule() (string, error) {
	for _, file := range []string{"/sys/module/nvidia/version", "/proc/driver/nvidia/version"} {
		text, err := h.readFile(file)
		if err != nil {
			return "", fmt.Errorf("read the NVIDIA module's version: %w; load the module again", err)
		}
		if loaded := moduleVersion(string(text)); loaded != "" {
			return loaded, nil
		}
	}
	return "", nil
}

// moduleVersion takes the first line's first version number, because the open
// and the closed module word that line differently.
func moduleVersion(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	for word := range strings.FieldsSeq(line) {
		if version.IsDriver(word) {
			return word
		}
	}
	return ""
}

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
		gpu.Node, gpu.Usability = h.usableNode("/dev/nvidia"+strconv.Itoa(int(minor)), request.NVIDIAMajor, minor, readWrite, PrepareFix)
		if capabilities.HasAny(request.Graphics | request.Display) {
			gpu.DRM = h.drmNodes(pciDevices+address, address, "card", "renderD")
		}
		gpu.Slices = h.slices(minor)
		gpus = append(gpus, gpu)
	}
	return gpus, nil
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

// Typical guesses NVIDIA's files for the default capabilities from the list
// alone. Of the libraries it has the required ones, whose SONAMEs never change.
func Typical() (files []File) {
	entries, _ := nvidiaList() // the search reports the error
	files = make([]File, 0, 16)
	for _, e := range entries {
		if e.capabilities.HasAny(request.DefaultCapabilities) && (e.kind == Program || e.kind == Library && e.required) {
			files = append(files, File{Kind: e.kind, Name: e.name, SONAME: e.name + ".1", LinkName: e.linkName})
		}
	}
	return files
}
