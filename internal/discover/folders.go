package discover

import (
	"iter"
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
	search *search
	// paths are those of tree.path, each folder once.
	paths []string
	seen  map[inode.ID]bool
	// cached holds the loader cache's paths for each listed stem.
	cached map[string][]string
	// linked are the folders whose links have led to a library elsewhere.
	linked   []string
	listings map[string][]string
}

func (s *search) libraryFolders() *libraryFolders {
	if s.folders != nil {
		return s.folders
	}
	f := &libraryFolders{search: s, seen: map[inode.ID]bool{}, cached: make(map[string][]string, len(s.entries)), listings: map[string][]string{}}
	// Most of a cache's names can be passed over by their letter after "lib".
	const letter = len("lib")
	var letters [256]bool
	for i := range s.entries {
		if e := &s.entries[i]; e.kind == Library {
			f.cached[elfinfo.Stem(e.name)], letters[e.name[letter]] = nil, true
		}
	}
	var candidates []string
	for _, folder := range s.host.Config.LibraryFolders {
		candidates = append(candidates, folder.Path)
	}
	flags := ldcache.FlagsFor(s.arch)
	s.scanCache(func(e ldcache.Entry) {
		if e.Flags != flags || len(e.Name) <= letter || !letters[e.Name[letter]] {
			return
		}
		if paths, listed := f.cached[elfinfo.Stem(e.Name)]; listed {
			f.cached[elfinfo.Stem(e.Name)] = append(paths, e.Path)
			if folder := path.Dir(e.Path); !slices.Contains(candidates, folder) {
				candidates = append(candidates, folder)
			}
		}
	})
	for _, folder := range append(candidates, s.expand("library-folders")...) {
		// A toolkit's stubs can be on the host's library path too.
		if path.Base(folder) != "stubs" {
			f.add(s.path(folder))
		}
	}
	s.folders = f
	return f
}

// scanCache forgives a damaged cache: it only adds places to look.
func (t tree) scanCache(visit func(ldcache.Entry)) {
	data, err := t.readFile(ldcache.Path)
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
			if folder := path.Dir(f.search.resolve(link)); path.Base(folder) != "stubs" && f.add(folder) && !yield(folder) {
				return
			}
		}
	}
}

// names lists a folder, sorted, and only once.
func (f *libraryFolders) names(folder string) []string {
	if _, listed := f.listings[folder]; !listed {
		f.listings[folder] = listFolder(folder)
	}
	return f.listings[folder]
}

// startingWith returns the names of one library in a folder, whatever their numbers.
func (f *libraryFolders) startingWith(folder, prefix string) (found []string) {
	names := f.names(folder)
	at, _ := slices.BinarySearch(names, prefix)
	for ; at < len(names) && strings.HasPrefix(names[at], prefix); at++ {
		if elfinfo.IsSONAMEOf(names[at], prefix) {
			found = append(found, names[at])
		}
	}
	return found
}

// versionsOf lists the driver versions in which the host has a library.
func (f *libraryFolders) versionsOf(stem string) []string {
	var versions []string
	for folder := range f.holding(stem) {
		for _, name := range f.startingWith(folder, stem) {
			_, err := f.search.readELF(folder, name, func(file *File, _ *elfinfo.File) error { return f.search.checkArch(file) })
			if v := version.OfLibrary(name); v != "" && err == nil {
				versions = append(versions, v)
			}
		}
	}
	slices.SortFunc(versions, version.Compare)
	return slices.Compact(versions)
}
