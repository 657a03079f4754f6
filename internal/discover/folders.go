package discover

import (
	"iter"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/inode"
	"github.com/gpu-hook/gpu-hook/internal/ldcache"
	"github.com/gpu-hook/gpu-hook/internal/version"
)

// libraryFolders are the places where a driver's libraries may be. Libraries
// are opened by name there: listing /usr/lib would cost more than all the rest.
type libraryFolders struct {
	host *Host
	// paths are those of Host.path, each folder once.
	paths []string
	seen  map[inode.ID]bool
	// cached holds the loader cache's paths for each listed stem.
	cached map[string][]string
}

func (h *Host) libraryFolders(entries []entry) *libraryFolders {
	f := &libraryFolders{host: h, seen: map[inode.ID]bool{}, cached: make(map[string][]string, len(entries))}
	for _, e := range entries {
		if e.kind == Library {
			f.cached[elfinfo.Stem(e.name)] = nil
		}
	}
	var candidates []string
	flags := ldcache.FlagsFor(h.arch)
	h.scanCache(func(e ldcache.Entry) {
		if paths, listed := f.cached[elfinfo.Stem(e.Name)]; listed && e.Flags == flags {
			f.cached[elfinfo.Stem(e.Name)] = append(paths, e.Path)
			if folder := path.Dir(e.Path); !slices.Contains(candidates, folder) {
				candidates = append(candidates, folder)
			}
		}
	})
	for _, folder := range listLines(libraryFolderList) {
		candidates = append(candidates, strings.ReplaceAll(folder, "{triplet}", h.arch.Triplet()))
	}
	for _, folder := range candidates {
		f.add(h.path(folder))
	}
	return f
}

// scanCache forgives a damaged cache: it only adds places to look.
func (h *Host) scanCache(visit func(ldcache.Entry)) {
	data, err := h.readFile(ldcache.Path)
	if err == nil {
		err = ldcache.Scan(data, visit)
	}
	if err != nil {
		logrus.Debugf("searching without the host's loader cache: %v", err)
	}
}

// add reports whether the folder exists and is new.
func (f *libraryFolders) add(hostPath string) bool {
	info, err := inode.Stat(hostPath)
	if err != nil || f.seen[info.ID] {
		return false
	}
	f.seen[info.ID] = true
	f.paths = append(f.paths, hostPath)
	return true
}

// holding yields the folders to try for a library. The cache's links may lead
// to further ones; they are slow to follow, so they come last.
func (f *libraryFolders) holding(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, folder := range f.paths {
			if !yield(folder) {
				return
			}
		}
		for _, link := range f.cached[elfinfo.Stem(name)] {
			if folder := path.Dir(f.host.resolve(link)); f.add(folder) && !yield(folder) {
				return
			}
		}
	}
}

// versionsOf lists the driver versions in which the host has a library.
func (f *libraryFolders) versionsOf(name string) []string {
	var versions []string
	for folder := range f.holding(name) {
		files, _ := os.ReadDir(folder) // a folder that cannot be listed offers nothing
		for _, file := range files {
			if v := version.OfLibrary(file.Name()); v != "" && elfinfo.Stem(file.Name()) == name {
				if _, _, err := f.host.readELF(folder, file.Name()); err == nil {
					versions = append(versions, v)
				}
			}
		}
	}
	slices.SortFunc(versions, version.Compare)
	return slices.Compact(versions)
}
