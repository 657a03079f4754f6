// Package plan makes every decision, and gives each its reason. It does no I/O.
// It trusts what was discovered on the host, and takes the image's facts only
// as obstacles: they never choose what is mounted.
package plan

import (
	"github.com/opencontainers/runc/libcontainer/configs"

	"github.com/gpu-hook/gpu-hook/internal/cuda"
	"github.com/gpu-hook/gpu-hook/internal/discover"
	"github.com/gpu-hook/gpu-hook/internal/inode"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// Plan is all that the hook will do to one container. The fields from
// Fallbacks to Covers are in the order of their application.
type Plan struct {
	Request *request.Request `json:"request"`
	Driver  string           `json:"driver,omitempty"`
	GPUs    []discover.GPU   `json:"gpus,omitempty"`
	// CUDA is the newest version that the container's libcuda supports.
	CUDA      cuda.Range `json:"cuda,omitzero"`
	Libraries []Library  `json:"libraries,omitempty"`
	Losers    []Loser    `json:"unusedCompat,omitempty"`

	// Fallbacks lie under the driver folder's tmpfs, so only a saved image sees
	// them. They lead the driver's cache entries back to the image's own copies.
	Fallbacks []Link `json:"fallbacks,omitempty"`
	// Shadows are read-only folders that need a new name. Each gets a tmpfs,
	// onto which its entries are bound back.
	Shadows []Mount `json:"shadows,omitempty"`
	// Folder is the tmpfs that holds the driver.
	Folder Mount `json:"folder,omitzero"`
	// Mounts bind files of the host.
	Mounts []Mount `json:"mounts,omitempty"`
	Links  []Link  `json:"links,omitempty"`
	// Files are replaced in one step each.
	Files []File `json:"files,omitempty"`
	// Covers bind a name in Folder over a file of the image.
	Covers []Mount `json:"covers,omitempty"`

	// Devices are added to the container's device filter.
	Devices []Device `json:"devices,omitempty"`
	// Warnings name what had to be left out.
	Warnings []string `json:"warnings,omitempty"`
}

// Mount is runc's mount record, and why it is there.
type Mount struct {
	configs.Mount
	// SourceID is the host inode that discovery checked.
	SourceID inode.ID `json:"-"`
	// OwnNode means a new node with the source's numbers and mode 0666, where the
	// hook may make one. Otherwise the source itself is bound.
	OwnNode bool   `json:"ownNode,omitempty"`
	Reason  string `json:"reason"`
}

// Link is a symbolic link in the container.
type Link struct {
	Path   string `json:"path"`
	Target string `json:"target"`
	Reason string `json:"reason"`
}

// File is a file that the hook writes in the container.
type File struct {
	Path    string `json:"path"`
	Content []byte `json:"-"`
	Reason  string `json:"reason"`
}

// Device is a character device that the container may open.
type Device struct {
	Path     string `json:"path"`
	HostPath string `json:"-"`
	Major    uint32 `json:"major"`
	Minor    uint32 `json:"minor"`
	Access   string `json:"access"`
	// InSpec means that the runtime has allowed it already.
	InSpec bool `json:"inSpec,omitempty"`
}
