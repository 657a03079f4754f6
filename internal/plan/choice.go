package plan

import (
	"fmt"
	"path"
	"slices"

	"github.com/gpu-hook/gpu-hook/internal/cuda"
	"github.com/gpu-hook/gpu-hook/internal/discover"
	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/inode"
	"github.com/gpu-hook/gpu-hook/internal/version"
)

const (
	libcuda = "libcuda.so.1"
	libnvml = "libnvidia-ml.so.1"
)

// Origin says whose copy of a library is used.
type Origin string

// The origins.
const (
	FromHost   Origin = "host"
	FromCompat Origin = "compat"
	// FromStandIn is a stub or the like, which only lets programs start and link.
	FromStandIn Origin = "stand-in"
)

// Library is the copy that will answer to a SONAME.
type Library struct {
	SONAME string       `json:"soname"`
	Arch   elfinfo.Arch `json:"arch"`
	Origin Origin       `json:"origin"`
	// Path is the host's, or the container's if InImage.
	Path    string `json:"path"`
	InImage bool   `json:"inImage,omitempty"`
	Version string `json:"version,omitempty"`
	Reason  string `json:"reason"`

	file discover.File
}

// ID is the copy's inode, which a volume may show under another name too.
func (l *Library) ID() inode.ID { return l.file.ID }

// Loser is a compat library that is not used, and why.
type Loser struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// Library returns the choice for a SONAME, or nil. The host's own architecture comes first.
func (p *Plan) Library(soname string) *Library {
	if at := slices.IndexFunc(p.Libraries, func(l Library) bool { return l.SONAME == soname }); at >= 0 {
		return &p.Libraries[at]
	}
	return nil
}

// chooseLibraries starts from the host's, lets a compat package replace some,
// and finds a stand-in for what is still missing.
func (b *builder) chooseLibraries() {
	b.Libraries = slices.Grow(b.Libraries, len(b.supply.Libraries))
	for _, file := range b.supply.Libraries {
		if !file.General {
			b.Libraries = append(b.Libraries, Library{SONAME: file.SONAME, Arch: file.Arch, Origin: FromHost, Path: file.HostPath, Version: b.Driver, Reason: "the host's driver", file: file})
		}
	}
	if b.Library(libcuda) != nil {
		b.CUDA = cuda.SupportedBy(b.Driver)
	}
	b.chooseCompat()
	for _, missing := range b.supply.Lacking {
		if b.Library(missing.SONAME) == nil {
			b.chooseStandIn(missing)
		}
	}
}

func (b *builder) chooseCompat() {
	candidates := slices.SortedStableFunc(slices.Values(b.facts.Compat), func(x, y image.Compat) int { return version.Compare(y.Version, x.Version) })
	winner := ""
	for _, candidate := range candidates {
		compat, objection := b.judgeCompat(candidate)
		if objection == "" && winner != "" {
			objection = winner + " is as new or newer"
		}
		if objection != "" {
			b.Losers = append(b.Losers, Loser{Path: candidate.Libcuda.Path, Reason: objection})
			continue
		}
		winner, b.CUDA = candidate.Libcuda.Path, compat.CUDA
		reason := fmt.Sprintf("the image's compat library is newer than the host's %s, and runs on this driver and GPU", b.Driver)
		if b.Library(libcuda) == nil {
			reason = "the host has no driver, so the image's compat library stands in"
		}
		b.useImageCopy(candidate.Libcuda, FromCompat, compat.Version, reason)
		for _, companion := range candidate.Companions {
			// NVML has to match the kernel module exactly.
			if companion.SONAME != libnvml {
				b.useImageCopy(companion, FromCompat, compat.Version, "comes with the compat library")
			}
		}
	}
}

func (b *builder) judgeCompat(candidate image.Compat) (compat cuda.Compat, objection string) {
	compat, err := cuda.ParseCompat(candidate.Version, candidate.Libcuda.Note)
	if err != nil {
		return compat, err.Error()
	}
	if host := b.Library(libcuda); host != nil && host.Origin == FromHost {
		objection = compat.Objection(b.Driver, b.supply.traits())
	}
	if objection == "" && (candidate.Libcuda.SONAME != libcuda || candidate.Libcuda.Arch != b.supply.Arch) {
		objection = "it is no " + libcuda + " for " + string(b.supply.Arch)
	}
	return compat, objection
}

// useImageCopy makes the driver folder link to a file of the image. It is never
// mounted, so that the image has no say in what is.
func (b *builder) useImageCopy(found image.Copy, origin Origin, libraryVersion, reason string) {
	library := Library{
		SONAME: found.SONAME, Arch: found.Arch, Origin: origin, Path: found.Path, InImage: true, Version: libraryVersion, Reason: reason,
		file: discover.File{Name: path.Base(found.Path), SONAME: found.SONAME, Arch: found.Arch, ID: found.ID},
	}
	if found.SONAME == libcuda || found.SONAME == libnvml {
		library.file.LinkName = elfinfo.Stem(found.SONAME)
	}
	if replaced := b.Library(found.SONAME); replaced != nil && replaced.Arch == found.Arch {
		*replaced = library
	} else {
		b.Libraries = append(b.Libraries, library)
	}
}

func (b *builder) chooseStandIn(missing discover.Missing) {
	const reason = "the host has no driver, so this lets programs link and start"
	at := slices.IndexFunc(b.facts.StandIns, func(c image.Copy) bool { return c.SONAME == missing.SONAME })
	switch {
	case at >= 0:
		b.useImageCopy(b.facts.StandIns[at], FromStandIn, "", reason)
	case missing.Stub != nil:
		b.Libraries = append(b.Libraries, Library{SONAME: missing.SONAME, Arch: b.supply.Arch, Origin: FromStandIn, Path: missing.Stub.HostPath, Reason: reason, file: *missing.Stub})
	case len(b.GPUs) == 0:
		b.warn("neither the host nor the image has a %s, so programs linked against it will not start; add a toolkit's stubs to the image", missing.SONAME)
	}
}
