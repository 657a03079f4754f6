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
	"github.com/gpu-hook/gpu-hook/internal/request"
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
	folder   string
	shadowed map[inode.ID]bool
	covered  map[coverKey]bool
	// planned holds the paths that have a link or a bind.
	planned map[string]bool
	// programs are those of the supply that go in.
	programs []discover.File
}

type coverKey struct {
	inode.ID
	hardLink string
}

// OptionsFor gives a file's mount flags in a spec's words. A writable folder is never in a spec.
func OptionsFor(file discover.File) []string {
	if file.Kind == discover.Device {
		return []string{"bind", "nosuid", "noexec"}
	}
	return []string{"bind", "nosuid", "nodev", "ro"}
}

func newBuilder(supply *Supply, facts *image.Facts) *builder {
	b := &builder{
		Plan:   &Plan{Request: supply.Request, Driver: supply.Driver(request.NVIDIA).Version, GPUs: supply.GPUs, Devices: supply.Devices, Warnings: slices.Clone(supply.Warnings)},
		supply: supply, facts: facts, shadowed: map[inode.ID]bool{}, covered: map[coverKey]bool{}, planned: make(map[string]bool, 64),
	}
	b.Mounts = make([]Mount, 0, len(supply.Nodes)+len(supply.Libraries)+len(supply.Programs))
	b.Links = make([]Link, 0, cap(b.Mounts)+len(supply.Libraries))
	b.chooseLibraries()
	b.chooseGeneral()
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
	if err := b.checkRequirements(); err != nil && !supply.WarnOnRequirements {
		return nil, err
	} else if err != nil {
		b.warn("%v", err)
	}
	if err := b.placeFolder(); err != nil {
		return nil, err
	}
	if err := b.placeNodes(); err != nil {
		return nil, err
	}
	b.placeLibraries()
	b.placePrograms()
	if err := b.placeData(); err != nil {
		return nil, err
	}
	return b.Plan, nil
}

func (b *builder) placeFolder() error {
	usual, spare := b.facts.Entry(image.DriverFolder), b.facts.Entry(image.SpareFolder)
	mountable := func(e image.Entry) bool { return e.Link == "" && e.Kind == image.Directory && e.Coverable }
	free := image.Entry{}
	spareFits := mountable(spare) || spare == free && b.facts.Parent(image.SpareFolder).Access == image.Private
	reason := "holds the driver, outside the paths that packages own"
	switch {
	case len(b.Libraries)+len(b.programs)+len(b.supply.Data) == 0 && spareFits:
		b.folder, reason = image.SpareFolder, "holds the container's own nodes, if it needs any"
	case mountable(usual) || usual == free && b.facts.Parent(image.DriverFolder).Access == image.Writable:
		b.folder = image.DriverFolder
	case spareFits:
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

// bind returns the new mount, which is good until the next.
func (b *builder) bind(file discover.File, containerPath string, flags int) *Mount {
	b.planned[containerPath] = true
	b.Mounts = append(b.Mounts, Mount{
		Mount:    configs.Mount{Source: file.HostPath, Destination: containerPath, Device: "bind", Flags: unix.MS_BIND | flags},
		SourceID: file.ID,
		Reason:   b.reasonFor(file),
	})
	return &b.Mounts[len(b.Mounts)-1]
}

func (b *builder) reasonFor(file discover.File) string {
	switch listed := file.Capabilities & b.Request.Capabilities; {
	case file.NeededBy != "":
		return "needed by " + file.NeededBy
	case listed != 0:
		return "listed for " + listed.String()
	}
	return "requested GPU"
}

func (b *builder) warn(format string, args ...any) {
	b.Warnings = append(b.Warnings, fmt.Sprintf(format, args...))
}
