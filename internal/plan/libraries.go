package plan

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/ldcache"
	"github.com/gpu-hook/gpu-hook/internal/version"
)

// linkerFolders are where -lcuda may be answered. Every linker searches the
// first; GNU ld and CMake also search the second, which is cheaper to shadow.
var linkerFolders = []string{"/usr/lib", "/usr/local/lib"}

func (b *builder) placeLibraries() {
	var entries []ldcache.Entry
	for _, library := range b.Libraries {
		entries = append(entries, b.placeLibrary(library)...)
	}
	if len(entries) == 0 {
		return
	}
	if !b.placeCaches(entries) {
		b.linkInto(b.facts.SystemFolder, entries, "keeps it loadable without the image's loader configuration")
	}
	if b.facts.Nix {
		b.linkInto(image.NixFolder, entries, "is where programs built with Nix look")
	}
	if b.facts.Musl != nil {
		b.placeMuslPath(*b.facts.Musl)
	}
	b.coverRivals()
}

// nameOf is a library's name in the driver folder: its file, or the link to the image's.
func (b *builder) nameOf(library Library) string {
	name := library.file.Name
	if library.InImage {
		name = library.SONAME
	}
	if library.Arch != b.supply.Arch {
		return path.Join(image.NarrowFolder, name)
	}
	return name
}

func (b *builder) placeLibrary(library Library) (entries []ldcache.Entry) {
	file, placed := library.file, path.Join(b.folder, b.nameOf(library))
	if library.InImage {
		b.addLink(placed, library.Path, library.Reason)
	} else {
		b.bind(file, placed, fileFlags)
	}
	for _, name := range file.LoaderNames() {
		entry := ldcache.Entry{Name: name, Path: path.Join(path.Dir(placed), name), Flags: ldcache.FlagsFor(file.Arch)}
		switch {
		case entry.Path == placed:
		case b.planned[entry.Path]:
			continue // another library has the name
		case name == file.SONAME:
			b.addLink(entry.Path, file.Name, "SONAME")
		default:
			b.addLink(entry.Path, file.SONAME, "programs ask for this name too")
		}
		entries = append(entries, entry)
	}
	if library.Arch != b.supply.Arch {
		return entries
	}
	if file.LinkName != "" {
		b.offerToLinker(library)
	}
	for _, place := range file.Paths {
		// Each is a plug-in's place, which matters only to an image that uses it.
		if place = b.facts.Expand(place); b.worthPlacing(place) {
			b.offerAt([]string{place}, b.nameOf(library), false)
		}
	}
	return entries
}

func (b *builder) offerToLinker(library Library) {
	folder, names := linkerFolders[0], []string{library.file.LinkName}
	if b.facts.Folders[folder].Access != image.Writable {
		// With no ld.so.conf.d entry, ld needs the SONAME here too, to link
		// against a library that itself needs the driver.
		names = append(names, library.SONAME)
		if folder = linkerFolders[1]; b.facts.Folders[folder].Base != folder {
			return // an image without the folder has no linker either
		}
	}
	for _, name := range names {
		b.link(path.Join(folder, name), path.Join(b.folder, name), "lets the linker find it")
	}
}

// linkInto serves a loader that searches this folder, whatever /etc holds.
func (b *builder) linkInto(folder string, entries []ldcache.Entry, reason string) {
	for _, e := range entries {
		if path.Dir(e.Path) != b.folder {
			continue
		}
		link := path.Join(folder, e.Name)
		if folder == "" || !b.link(link, e.Path, reason) && !b.coverWithLibrary(link, b.supply.Arch, "stands where the loader looks") {
			b.warn("the loader may not find %s; add %s to LD_LIBRARY_PATH", e.Name, b.folder)
		}
	}
}

func (b *builder) placeMuslPath(musl image.Musl) {
	folders := elfinfo.SplitMuslPath(musl.SearchPath)
	folders = slices.Insert(slices.DeleteFunc(folders, func(folder string) bool { return image.InOwnFolder(folder + "/") }), 0, b.folder)
	file := File{Path: musl.PathFile, Content: []byte(strings.Join(folders, "\n") + "\n"), Reason: "lets musl's loader find the driver"}
	if b.placeFile(file, []byte(musl.SearchPath)) == notPlaced {
		b.warn("%s cannot be changed; add %s to LD_LIBRARY_PATH", musl.PathFile, b.folder)
	}
	if musl.RunsProgram {
		b.warn("the container's program uses musl, and NVIDIA's driver needs glibc; use an image with glibc")
	}
}

// coverRivals hides only what comes before the cache, because a package cannot
// replace a file while it is covered.
func (b *builder) coverRivals() {
	for _, rival := range b.facts.Rivals {
		// The loader passes over another architecture's file by itself.
		if !b.coverWithLibrary(rival.Path, cmp.Or(rival.Arch, b.supply.Arch), "comes first, through "+rival.Via) {
			b.warn("%q comes before the driver, and a mount there would reach the host; take its folder out of %s, or make its volume private", rival.Path, rival.Via)
		}
	}
}

// coverWithLibrary reports whether a file's name will lead to the chosen copy, if there is one.
func (b *builder) coverWithLibrary(containerPath string, arch elfinfo.Arch, reason string) bool {
	name := path.Base(containerPath)
	at := slices.IndexFunc(b.Libraries, func(l Library) bool {
		// A SONAME that carries the driver's version has no rival of another.
		sameLibrary := slices.Contains(l.file.LoaderNames(), name) || elfinfo.Stem(name) == elfinfo.Stem(l.SONAME) && version.OfLibrary(l.SONAME) == ""
		return sameLibrary && l.Arch == arch && !l.file.General
	})
	return at < 0 || b.facts.Entry(containerPath).ID == b.Libraries[at].file.ID || b.cover(containerPath, b.nameOf(b.Libraries[at]), reason)
}
