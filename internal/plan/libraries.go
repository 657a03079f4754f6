package plan

import (
	"path"

	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/ldcache"
)

// linkerFolders are where -lcuda may be answered. Every linker searches the
// first; GNU ld and CMake also search the second, which is cheaper to shadow.
var linkerFolders = []string{"/usr/lib", "/usr/local/lib"}

func (b *builder) placeLibraries() {
	var entries []ldcache.Entry
	for _, library := range b.supply.Libraries {
		b.bind(library, path.Join(b.folder, library.Name), fileFlags)
		for _, name := range loaderNames(library) {
			entry := ldcache.Entry{Name: name, Path: path.Join(b.folder, name), Flags: ldcache.FlagsFor(library.Arch)}
			entries = append(entries, entry)
			switch name {
			case library.Name:
			case library.SONAME:
				b.Links = append(b.Links, Link{Path: entry.Path, Target: library.Name, Reason: "SONAME"})
			default:
				b.Links = append(b.Links, Link{Path: entry.Path, Target: library.SONAME, Reason: "programs ask for this name too"})
			}
		}
		if library.LinkName != "" {
			b.offerToLinker(library.LinkName, library.SONAME)
		}
	}
	if len(entries) > 0 && !b.placeCache(entries) {
		b.linkIntoSystemFolder(entries)
	}
}

func (b *builder) offerToLinker(linkName, soname string) {
	folder, names := linkerFolders[0], []string{linkName}
	if b.facts.Folders[folder].Access != image.Writable {
		// With no ld.so.conf.d entry, ld needs the SONAME here too, to link
		// against a library that itself needs the driver.
		names = append(names, soname)
		if folder = linkerFolders[1]; b.facts.Folders[folder].Base != folder {
			return // an image without the folder has no linker either
		}
	}
	for _, name := range names {
		b.link(path.Join(folder, name), path.Join(b.folder, name), "lets the linker find it")
	}
}

// linkIntoSystemFolder uses the one place that the loader and ldconfig search
// whatever /etc holds.
func (b *builder) linkIntoSystemFolder(entries []ldcache.Entry) {
	for _, e := range entries {
		if b.facts.SystemFolder == "" || !b.link(path.Join(b.facts.SystemFolder, e.Name), e.Path, "keeps it loadable without the image's loader configuration") {
			b.warn("the loader may not find %s; add %s to LD_LIBRARY_PATH", e.Name, b.folder)
		}
	}
}
