// Package discover turns the host into data: GPUs, device nodes and driver
// files. It trusts the host's files, runs no program and opens no GPU.
package discover

import (
	"slices"

	"github.com/gpu-hook/gpu-hook/internal/cuda"
	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/inode"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// Driver is what a host has of one vendor's driver.
type Driver struct {
	Vendor string `json:"vendor"`
	// Module is the loaded kernel module's version, or empty.
	Module string `json:"module"`
	// Version is that of the libraries in Files: the module's, if it is loaded.
	Version string `json:"version"`
	// CUDA is the newest version that those libraries support.
	CUDA  cuda.Range   `json:"cuda,omitzero"`
	Arch  elfinfo.Arch `json:"arch"`
	GPUs  []GPU        `json:"gpus"`
	Files []File       `json:"files"`
	// Missing are the required files that were not found.
	Missing []Missing `json:"missing,omitempty"`
	// Rejected are files that have the right name and the wrong contents.
	Rejected []Rejected `json:"rejected,omitempty"`
}

// GPU is one card.
type GPU struct {
	// Index is nvidia-smi's: it counts the usable GPUs in PCI order, and is -1
	// for the others. HostIndex counts all of them.
	Index     int    `json:"index"`
	HostIndex int    `json:"hostIndex"`
	UUID      string `json:"uuid"`
	PCI       string `json:"pci"`
	Model     string `json:"model"`
	// Capability is the compute capability, if the PCI device ID tells it.
	Capability string `json:"computeCapability,omitempty"`
	Node       File   `json:"node"`
	// Unusable says why the caller cannot open it, and what to do.
	Unusable string `json:"unusable,omitempty"`
	// Withheld means that a device cgroup is the cause, which is no fault.
	Withheld bool `json:"withheld,omitempty"`
}

// Kind says what a driver file is for.
type Kind string

// The kinds.
const (
	Library Kind = "library"
	Program Kind = "program"
	Device  Kind = "device"
)

// File is a checked file of the driver.
type File struct {
	Kind Kind `json:"kind"`
	// Name is a file name, or a device node's path.
	Name string `json:"name"`
	// HostPath leads to the file from where this program runs.
	HostPath     string               `json:"hostPath"`
	Capabilities request.Capabilities `json:"capabilities,omitempty"`
	// NeededBy names the library that brought this one in, if no list did.
	NeededBy string `json:"neededBy,omitempty"`

	Arch   elfinfo.Arch `json:"arch,omitempty"`
	SONAME string       `json:"soname,omitempty"`
	// Aliases are further names that programs pass to dlopen.
	Aliases []string `json:"aliases,omitempty"`
	// LinkName is the name that the linker looks for, if programs link to it.
	LinkName string   `json:"linkName,omitempty"`
	Needs    []string `json:"needs,omitempty"`
	// Preload marks a library that CUDA programs cannot do without.
	Preload bool `json:"-"`

	Major uint32 `json:"major,omitempty"`
	Minor uint32 `json:"minor,omitempty"`

	Mode uint32 `json:"-"`
	GID  uint32 `json:"-"`
	// ID is the inode that was checked. Nothing else may be mounted.
	ID inode.ID `json:"-"`
}

// OpenToAll reports whether any user may read and write a node.
func (f File) OpenToAll() bool { return f.Mode&0o006 == 0o006 }

// LoaderNames are the names by which programs ask for a library.
func (f File) LoaderNames() []string {
	names := append([]string{f.SONAME, f.LinkName}, f.Aliases...)
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// Missing is a required file that the host lacks.
type Missing struct {
	Kind   Kind   `json:"kind"`
	Name   string `json:"name"`
	SONAME string `json:"soname,omitempty"`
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
