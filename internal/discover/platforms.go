package discover

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/request"
)

// otherPlatform returns nil unless the host is WSL2 or a Jetson.
func (h *Host) otherPlatform(query Query) (*Driver, error) {
	if h.Exists("/dev/dxg") && h.Exists("/usr/lib/wsl/lib") {
		entries, err := h.entriesFor(request.NVIDIA, "wsl2")
		// Windows hands over all its GPUs through this one node.
		return h.platformDriver("wsl2", "Windows's GPUs", "/dev/dxg", entries, query), err
	}
	entries, err := h.jetsonEntries()
	at := slices.IndexFunc(entries, func(e entry) bool { return strings.HasPrefix(path.Base(e.name), "libcuda.so") && h.Exists(e.name) })
	if at < 0 {
		return nil, err
	}
	// Every Jetson since the Nano has this node.
	return h.platformDriver("jetson", "Jetson's integrated GPU", "/dev/nvmap", entries, query), nil
}

func (h *Host) platformDriver(platform, model, nodePath string, entries []entry, query Query) *Driver {
	d := &Driver{Vendor: request.NVIDIA, Platform: platform}
	if node, err := h.node(nodePath); err == nil {
		gpu := GPU{Model: model}
		gpu.Node, gpu.Usability = h.usableNode(nodePath, node.Major, node.Minor, readWrite, "")
		d.Module, d.GPUs = platform, []GPU{gpu}
	}
	number(d)
	h.findFiles(h.tree, d, slices.DeleteFunc(entries, func(e entry) bool { return e.name == nodePath }), query)
	return d
}

const jetsonLists = "/etc/nvidia-container-runtime/host-files-for-container.d/"

// jetsonEntries reads the lists that JetPack ships for the driver itself.
func (h *Host) jetsonEntries() (entries []entry, err error) {
	for _, name := range []string{"devices.csv", "drivers.csv", "l4t.csv"} {
		text, err := h.readFile(jetsonLists + name)
		if err != nil {
			return nil, fmt.Errorf("%w; let anyone read it", err)
		}
		more, err := parseJetsonList(h.path(jetsonLists+name), strings.TrimPrefix(string(text), "\ufeff"))
		if err != nil {
			return nil, err
		}
		entries = append(entries, more...)
	}
	return entries, nil
}

// parseJetsonList reads lines such as "lib, /usr/lib/aarch64-linux-gnu/nvidia/libcuda.so.1.1".
func parseJetsonList(name, text string) (entries []entry, err error) {
	for number, line := range listLines(text) {
		kind, file, _ := strings.Cut(line, ",")
		file = path.Clean(strings.TrimSpace(file))
		if !slices.Contains([]string{"dev", "dir", "lib", "sym"}, strings.TrimSpace(kind)) || !path.IsAbs(file) || file == "/" {
			return nil, fmt.Errorf("%s:%d: %q is not TYPE, PATH; install JetPack's lists again", name, number, line)
		}
		e := entry{name: file, kind: Data, capabilities: request.AllCapabilities}
		switch base := path.Base(file); {
		case strings.HasPrefix(file, "/dev/"):
			e.kind = Device
		case strings.HasPrefix(base, "libcuda.so"):
			e.linkName, e.preload = "libcuda.so", true
			fallthrough
		case strings.Contains(base, ".so") && strings.TrimSpace(kind) != "dir":
			// Plug-ins are opened by their full paths.
			e.kind, e.paths = Library, []string{file}
		}
		entries = append(entries, e)
	}
	return entries, nil
}
