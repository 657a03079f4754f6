// Package discover turns the host into data: GPUs, device nodes and driver
// files. It trusts the host's files. It runs no program and opens no GPU,
// except to learn the UUIDs of MIG slices.
package discover

import (
	"path"
	"slices"

	"github.com/gpu-hook/gpu-hook/internal/cuda"
	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/inode"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// Driver is what a host has of one vendor's driver.
type Driver struct {
	Vendor request.Vendor `json:"vendor"`
	// Platform is wsl2 or jetson, where NVIDIA's files carry no version.
	Platform string `json:"platform,omitempty"`
	// Module is empty unless a kernel driver is loaded. NVIDIA's is its version.
	Module string `json:"module"`
	// Version is that of NVIDIA's libraries in Files: the module's, if it is loaded.
	Version string `json:"version,omitempty"`
	// CUDA is the newest version that those libraries support.
	CUDA cuda.Range `json:"cuda,omitzero"`
	GPUs []GPU      `json:"gpus"`
	// Anonymous means that the GPUs have only their nodes, and are in no order.
	Anonymous bool   `json:"-"`
	Files     []File `json:"files"`
	// Missing are the required files that were not found.
	Missing []Missing `json:"missing,omitempty"`
	// Rejected are files that have the right name and the wrong contents.
	Rejected []Rejected `json:"rejected,omitempty"`
}

// Present reports whether the host has anything of this driver.
func (d *Driver) Present() bool { return d.Module != "" || d.Version != "" || d.Platform != "" }

// PassedOver returns the rejected files for which no other was found. A wrapper
// script, or the 32-bit twin, of a file that was found is no news.
func (d *Driver) PassedOver() []Rejected {
	return slices.DeleteFunc(slices.Clone(d.Rejected), func(r Rejected) bool {
		return slices.ContainsFunc(d.Files, func(f File) bool { return f.Name == path.Base(r.HostPath) })
	})
}

// GPU is one card, or one partition of an AMD card.
type GPU struct {
	Vendor request.Vendor `json:"vendor"`
	// Index is nvidia-smi's: it counts a vendor's usable GPUs in PCI order, and is
	// -1 for the others. HostIndex counts all of them.
	Index     int    `json:"index"`
	HostIndex int    `json:"hostIndex"`
	UUID      string `json:"uuid,omitempty"`
	PCI       string `json:"pci,omitempty"`
	Model     string `json:"model"`
	// Capability is the compute capability, if the PCI device ID tells it.
	Capability string `json:"computeCapability,omitempty"`
	// Node is the one that stands for the GPU. DRM are its other nodes.
	Node   File    `json:"node"`
	DRM    []File  `json:"drm,omitempty"`
	Slices []Slice `json:"mig,omitempty"`
	Usability
}

// Usability says whether the caller can open a device.
type Usability struct {
	// Unusable says why not, and what to do.
	Unusable string `json:"unusable,omitempty"`
	// Withheld means that a device cgroup is the cause, which is no fault.
	Withheld bool `json:"withheld,omitempty"`
}

// Slice is one MIG device of a GPU.
type Slice struct {
	Index           int    `json:"index"`
	GPUInstance     int    `json:"gpuInstance"`
	ComputeInstance int    `json:"computeInstance"`
	UUID            string `json:"uuid,omitempty"`
	// Nodes are the capabilities of those two instances.
	Nodes []File `json:"nodes"`
	Usability
}

// Kind says what a driver file is for.
type Kind string

// The kinds.
const (
	Library Kind = "library"
	Program Kind = "program"
	Device  Kind = "device"
	// Data is any other file, socket or folder that programs expect at a path.
	Data Kind = "data"
	// Manifest tells the Vulkan, EGL or OpenCL loader of a library.
	Manifest Kind = "manifest"
)

// File is a checked file of the driver.
type File struct {
	Kind Kind `json:"kind"`
	// Name is a library's or a program's file name, and else a path in the container.
	Name string `json:"name"`
	// HostPath leads to the file from where this program runs. A manifest may have none.
	HostPath     string               `json:"hostPath,omitempty"`
	Capabilities request.Capabilities `json:"capabilities,omitempty"`
	// NeededBy names the library that brought this one in, if no list did.
	NeededBy string `json:"neededBy,omitempty"`
	// Required means that a start fails without it.
	Required bool `json:"-"`
	// Paths are further places where programs expect it. {lib} stands for the
	// image's library folder.
	Paths []string `json:"paths,omitempty"`

	Arch   elfinfo.Arch `json:"arch,omitempty"`
	SONAME string       `json:"soname,omitempty"`
	// Aliases are further names that programs pass to dlopen.
	Aliases []string `json:"aliases,omitempty"`
	// LinkName is the name that the linker looks for, if programs link to it.
	LinkName string   `json:"linkName,omitempty"`
	Needs    []string `json:"needs,omitempty"`
	// Preload marks a library that CUDA programs cannot do without.
	Preload bool `json:"-"`
	// General marks a file that an image may have too, and then keeps. Wants are
	// the symbol versions that it needs there.
	General bool              `json:"general,omitempty"`
	Wants   []elfinfo.Version `json:"-"`

	// Content is a manifest's, with no path of the host in it. For is its library.
	Content []byte `json:"-"`
	For     string `json:"for,omitempty"`
	// Writable marks a folder through which the container talks to a daemon.
	Writable bool `json:"writable,omitempty"`

	Major uint32 `json:"major,omitempty"`
	Minor uint32 `json:"minor,omitempty"`

	Mode uint32 `json:"-"`
	UID  uint32 `json:"-"`
	GID  uint32 `json:"-"`
	// ID is the inode that was checked. Nothing else may be mounted.
	ID inode.ID `json:"-"`
}

// OpenToAll reports whether any user may read and write a node.
func (f File) OpenToAll() bool { return inode.OpenToAll(f.Mode) }

// LoaderNames are the names by which programs ask for a library.
func (f File) LoaderNames() []string {
	names := []string{f.SONAME}
	for _, name := range append([]string{f.LinkName}, f.Aliases...) {
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Missing is a required file that the host lacks.
type Missing struct {
	Kind         Kind                 `json:"kind"`
	Name         string               `json:"name"`
	Capabilities request.Capabilities `json:"capabilities,omitempty"`
	SONAME       string               `json:"soname,omitempty"`
	// Stub is the one in a toolkit of the host, if there is any.
	Stub *File `json:"stub,omitempty"`
	// Versions are those of the library that the host does have.
	Versions []string `json:"otherVersions,omitempty"`
}

// Rejected is a file that failed its check.
type Rejected struct {
	HostPath string `json:"hostPath"`
	Reason   string `json:"reason"`
}
