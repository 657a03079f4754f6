package discover

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/gpu-hook/gpu-hook/internal/cuda"
	"github.com/gpu-hook/gpu-hook/internal/request"
	"github.com/gpu-hook/gpu-hook/internal/version"
)

// PrepareFix is the remedy for a node of NVIDIA's that is missing or stale.
const PrepareFix = "run `gpu-hook prepare` on the host, as gpu-hook-prepare.service does at boot"

func (h *Host) nvidia(query Query) (*Driver, error) {
	var gpus []GPU
	var gpusErr error
	var described sync.WaitGroup
	if query.Anonymous {
		gpus = h.anonymousGPUs()
	}
	anonymous := gpus != nil
	switch describe := func() { gpus, gpusErr = h.nvidiaGPUs(query.Capabilities) }; {
	case anonymous:
	case query.NodesOnly: // only a search for libraries is worth a second thread
		describe()
	default:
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
	if d.GPUs, d.Anonymous = gpus, anonymous; len(gpus) == 0 || d.lacksLibraries() {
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

// Typical guesses NVIDIA's files for the default capabilities from the list
// alone: the programs, the manifests and what is required. The SONAMEs of those
// libraries never change.
func Typical() (files []File) {
	entries, _ := nvidiaList() // the search reports the error
	files = make([]File, 0, 16)
	for _, e := range entries {
		if e.capabilities.HasAny(request.DefaultCapabilities) && (e.kind == Program || e.required || e.library != "") {
			files = append(files, File{Kind: e.kind, Name: e.name, SONAME: e.name + ".1", LinkName: e.linkName})
		}
	}
	return files
}
