package discover

import (
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/config"
	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/inode"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// Host is the tree that holds a machine's /proc, /sys, /dev, libraries and settings.
type Host struct {
	tree
	Arch   elfinfo.Arch
	Config *config.Config
}

// OpenHost takes "/" for the running machine.
func OpenHost(root string) (*Host, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	h := &Host{tree: tree{root}, Arch: elfinfo.Native()}
	if root != "/" {
		if info, err := inode.Stat(root); err != nil || !info.Is(unix.S_IFDIR) {
			return nil, fmt.Errorf("the host root %q is not a folder; correct --host-root", root)
		}
		// A node image may be for another architecture.
		if shell, err := h.readELF(h.path("/bin"), "sh", func(*File, *elfinfo.File) error { return nil }); err == nil {
			h.Arch = shell.Arch
		}
	}
	h.Config, err = config.Load(h.path)
	return h, err
}

// Root is the tree's path.
func (h *Host) Root() string { return h.root }

// Holds reports whether a path of this machine lies in the host's tree.
func (h *Host) Holds(path string) bool { return h.root == "/" || strings.HasPrefix(path, h.root+"/") }

// Query says what to look for.
type Query struct {
	Capabilities request.Capabilities
	Channels     []uint32
	// NodesOnly leaves out the files that only the hook adds.
	NodesOnly bool
	// Anonymous means that the caller can do with an anonymous Driver.
	Anonymous bool
	// SliceUUIDs runs nvidia-smi, if a GPU has MIG slices.
	SliceUUIDs bool
}

// Find returns what the host has of a vendor's driver. A host without it is no
// error: the result says what is missing.
func (h *Host) Find(vendor request.Vendor, query Query) (*Driver, error) {
	if vendor == request.NVIDIA {
		return h.nvidia(query)
	}
	d := &Driver{Vendor: vendor}
	if vendor == request.AMD {
		h.findAMDGPUs(d)
	} else {
		h.findIntelGPUs(d)
	}
	if len(d.GPUs) == 0 {
		return d, nil
	}
	number(d)
	entries, err := h.entriesFor(vendor, string(vendor))
	h.findFiles(h.tree, d, entries, query)
	return d, err
}

// number counts GPUs that are in PCI order.
func number(d *Driver) {
	usable := 0
	for i := range d.GPUs {
		gpu := &d.GPUs[i]
		if gpu.Vendor, gpu.HostIndex, gpu.Index = d.Vendor, i, -1; gpu.Unusable == "" {
			gpu.Index = usable
			usable++
		}
	}
}

// driverRoots are the trees other than the host's in which NVIDIA's files may be.
func (h *Host) driverRoots() (roots []tree) {
	if root := h.Config.DriverRoot.Path; root != "" {
		return []tree{{h.path(root)}}
	}
	for _, root := range listLines(builtIn("driver-roots")) {
		if h.Exists(path.Join(root, "usr")) {
			roots = append(roots, tree{h.path(root)})
		}
	}
	return roots
}

// SELinuxBlocksDevices reports whether the policy denies containers the host's nodes.
func (h *Host) SELinuxBlocksDevices() bool {
	// A boolean's file holds its current value, then its pending one.
	return h.readText("/sys/fs/selinux/enforce") == "1" && strings.HasPrefix(h.readText("/sys/fs/selinux/booleans/container_use_devices"), "0")
}
