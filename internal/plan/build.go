package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/runc/libcontainer/configs"
	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/discover"
	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/inode"
)

// A device stays writable on a read-only mount, but the host's node cannot be
// changed through it.
const (
	fileFlags = unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV
	nodeFlags = unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NOEXEC
)

type builder struct {
	*Plan
	supply *Supply
	facts  *image.Facts
	// folder is the driver folder's path.
	folder string
	// touched holds the folders that are shadowed and the files that are covered.
	touched map[inode.ID]bool
	// planned holds the paths that have a link or a bind.
	planned map[string]bool
}

// FileOptions are fileFlags in a spec's words.
var FileOptions = []string{"bind", "ro", "nosuid", "nodev"}

func newBuilder(supply *Supply, facts *image.Facts) *builder {
	b := &builder{
		Plan:   &Plan{Request: supply.Request, Driver: supply.Driver.Version, GPUs: supply.GPUs, Devices: supply.Devices(), Warnings: slices.Clone(supply.Warnings)},
		supply: supply, facts: facts, touched: map[inode.ID]bool{}, planned: make(map[string]bool, 64),
	}
	b.Mounts = make([]Mount, 0, len(supply.Nodes)+len(supply.Libraries)+len(supply.Programs))
	b.chooseLibraries()
	return b
}

// ChooseLibraries makes only the part of a plan that says which copies to use.
func ChooseLibraries(supply *Supply, facts *image.Facts) *Plan { return newBuilder(supply, facts).Plan }

// Build fits a supply into an image.
func Build(supply *Supply, facts *image.Facts) (*Plan, error) {
	b := newBuilder(supply, facts)
	if mask, stale := supply.RenumberedMask(); stale {
		b.warn("%s has the host's numbers; set it to %s", MaskVariable, mask)
	}
	if err := b.checkRequirements(); err != nil {
		return nil, err
	}
	if err := b.placeFolder(); err != nil {
		return nil, err
	}
	if err := b.placeNodes(); err != nil {
		return nil, err
	}
	b.placeLibraries()
	b.placePrograms()
	return b.Plan, nil
}

func (b *builder) placeFolder() error {
	usual, spare := b.facts.Entry(image.DriverFolder), b.facts.Entry(image.SpareFolder)
	mountable := func(e image.Entry) bool { return e.Link == "" && e.Kind == image.Directory && e.Coverable }
	free := image.Entry{}
	reason := "holds the driver, outside the paths that packages own"
	switch {
	case mountable(usual) || usual == free && b.facts.Parent(image.DriverFolder).Access == image.Writable:
		b.folder = image.DriverFolder
	case mountable(spare) || spare == free && b.facts.Parent(image.SpareFolder).Access == image.Private:
		b.folder, reason = image.SpareFolder, "holds the driver, because "+image.DriverFolder+" cannot be made"
	case usual == free && b.claim(image.DriverFolder):
		b.folder = image.DriverFolder
	default:
		return errors.New("neither " + image.DriverFolder + " nor " + image.SpareFolder + " can be made in the container; mount a tmpfs on /dev in its spec")
	}
	b.Folder = b.tmpfs(b.folder, reason)
	return nil
}

func (b *builder) tmpfs(containerPath, reason string) Mount {
	m := Mount{Mount: configs.Mount{Source: "gpu-hook", Destination: containerPath, Device: "tmpfs", Flags: fileFlags}, Reason: reason}
	if label := b.supply.Spec.Linux.MountLabel; label != "" {
		m.Data = fmt.Sprintf("context=%q", label)
	}
	return m
}

func (b *builder) placeNodes() error {
	for _, node := range b.supply.Nodes {
		switch entry := b.facts.Entry(node.Name); {
		case entry.Kind == image.Device && entry.Major == node.Major && entry.Minor == node.Minor:
		case entry != image.Entry{}:
			return fmt.Errorf("the container's %s is not device %d:%d; remove it from the spec, or give each device its name on the host", node.Name, node.Major, node.Minor)
		case b.facts.Parent(node.Name).Access != image.Private:
			return fmt.Errorf("%s cannot be added, because the container's /dev is not its own; mount a tmpfs on /dev in its spec", node.Name)
		default:
			b.bind(node, node.Name, nodeFlags)
		}
	}
	return nil
}

func (b *builder) bind(file discover.File, containerPath string, flags int) {
	reason := "requested GPU"
	if file.NeededBy != "" {
		reason = "needed by " + file.NeededBy
	} else if file.Capabilities != 0 {
		reason = "listed for " + (file.Capabilities & b.Request.Capabilities).String()
	}
	b.planned[containerPath] = true
	b.Mounts = append(b.Mounts, Mount{
		Mount:    configs.Mount{Source: file.HostPath, Destination: containerPath, Device: "bind", Flags: unix.MS_BIND | flags},
		SourceID: file.ID,
		Reason:   reason,
	})
}

func (b *builder) warn(format string, args ...any) {
	b.Warnings = append(b.Warnings, fmt.Sprintf(format, args...))
}
