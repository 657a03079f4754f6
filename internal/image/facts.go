package image

import (
	"cmp"
	"path"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/inode"
)

// The paths in a container that are gpu-hook's own.
const (
	// DriverFolder holds the driver, on a tmpfs.
	DriverFolder = "/usr/lib/gpu-hook"
	// SpareFolder does so when the root has no room for DriverFolder.
	SpareFolder = "/dev/gpu-hook"
	// NarrowFolder, inside either, holds the 32-bit libraries.
	NarrowFolder = "lib32"
	// LoaderConfEntry tells ldconfig of the folder. It sorts before the CUDA
	// images' 000_cuda.conf.
	LoaderConfEntry = "/etc/ld.so.conf.d/00-gpu-hook.conf"
)

// InOwnFolder reports whether a path lies in a driver folder of any start.
func InOwnFolder(containerPath string) bool {
	return strings.HasPrefix(containerPath, DriverFolder+"/") || strings.HasPrefix(containerPath, SpareFolder+"/")
}

// Facts is what a plan needs to know of an image.
type Facts struct {
	// Folders holds every folder that was looked into, by its path.
	Folders map[string]*Folder
	// ProgramFolders is the container's PATH, or its part up to Wanted.Home.
	ProgramFolders []string
	Loader
	Compat []Compat
	// StandIns holds the best copy that the image has of each of Wanted.StandIns.
	StandIns []Copy
	// General holds those of Wanted.General that the image has, with their symbol versions.
	General map[string][]string
}

// Folder is a place where a plan may want to create something.
type Folder struct {
	// Base is the folder itself or, if it is missing, the nearest one above it.
	// BaseID, IsTop and Access describe the base.
	Base   string
	BaseID inode.ID
	IsTop  bool
	// RealBase is Base with no links in it. It is set only if that is ReadOnly.
	RealBase string
	Access   Access
	// Entries holds those of the wanted names that exist.
	Entries map[string]Entry
}

// Kind is the type of file that a name leads to.
type Kind int

// The kinds.
const (
	Missing Kind = iota // also a link that leads nowhere
	Regular
	Directory
	Device
	Special
)

// Entry is one name in a folder. Its zero value is a free name.
type Entry struct {
	// Link is the text of the name, if it is a link. The rest describes its end.
	Link         string
	Kind         Kind
	ID           inode.ID
	Major, Minor uint32
	// OpenToAll means that any user may read and write the device.
	OpenToAll bool
	// Mounted means that the name is a mount point, which nothing can replace.
	Mounted bool
	// Coverable means that a mount on it would stay inside the container.
	Coverable bool
	// HardLink tells the names of one inode apart, because a mount covers only one.
	HardLink string
}

// Expand puts the image's library folder in place of {lib}.
func (f *Facts) Expand(containerPath string) string {
	return strings.Replace(containerPath, "{lib}", cmp.Or(f.SystemFolder, "/usr/lib"), 1)
}

// Parent returns the folder of a path that was surveyed.
func (f *Facts) Parent(containerPath string) *Folder { return f.Folders[path.Dir(containerPath)] }

// Entry describes a path that was surveyed.
func (f *Facts) Entry(containerPath string) Entry {
	return f.Parent(containerPath).Entries[path.Base(containerPath)]
}

// Replaceable reports whether a new file can take a surveyed path's place in the root.
func (f *Facts) Replaceable(containerPath string) bool {
	return f.Parent(containerPath).Access == Writable && !f.Entry(containerPath).Mounted
}
