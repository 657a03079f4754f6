package image

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/ldcache"
)

// Wanted names what a plan will bring, so that a survey can see what is in its way.
type Wanted struct {
	Arch elfinfo.Arch
	// Libraries are looked for where the loader looks, Programs on the PATH.
	Libraries []string
	Programs  []string
	Paths     []string
}

// maxSearchFolders bounds a search path. Spack's can have a few hundred.
const maxSearchFolders = 1024

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// survey gathers Facts. It keeps its first error.
type survey struct {
	root  *Root
	facts *Facts
	// handles holds each folder that was asked for; nil if it is missing.
	handles map[string]*Handle
	err     error
}

// Survey reads all that a plan needs to know, and changes nothing.
func (r *Root) Survey(wanted Wanted) (*Facts, error) {
	s := &survey{root: r, facts: &Facts{Folders: map[string]*Folder{}}, handles: map[string]*Handle{}}
	defer s.close()

	s.lookAt(DriverFolder, SpareFolder, ldcache.Path, LoaderConfFile, LoaderConfEntry)
	s.lookAt(wanted.Paths...)
	s.readCache()
	s.readLoaderConf()

	s.facts.ProgramFolders = s.splitSearchPath("PATH", cmp.Or(r.spec.Getenv("PATH"), defaultPath), ":")
	for _, folder := range s.facts.ProgramFolders {
		s.look(folder, wanted.Programs...)
	}
	s.findSystemFolder(wanted)
	return s.facts, s.err
}

func (s *survey) findSystemFolder(wanted Wanted) {
	triplet := wanted.Arch.Triplet()
	for _, folder := range []string{"/usr/lib/" + triplet, "/lib/" + triplet, "/usr/lib64", "/lib64", "/usr/lib", "/lib"} {
		if s.open(folder) != nil {
			s.facts.SystemFolder = folder
			s.look(folder, wanted.Libraries...)
			return
		}
	}
}

func (s *survey) close() {
	for _, h := range s.handles {
		if h != nil {
			h.Close()
		}
	}
}

// ok records any error that is more than a missing file.
func (s *survey) ok(err error) bool {
	if err != nil && !Absent(err) && s.err == nil {
		s.err = err
	}
	return err == nil
}

// splitSearchPath makes each folder absolute, and keeps its first mention.
func (s *survey) splitSearchPath(what, list, separators string) []string {
	var folders []string
	for folder := range strings.FieldsFuncSeq(list, func(c rune) bool { return strings.ContainsRune(separators, c) }) {
		if !path.IsAbs(folder) {
			folder = path.Join("/", s.root.spec.Process.Cwd, folder)
		}
		if folder = path.Clean(folder); !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
		if len(folders) > maxSearchFolders {
			s.ok(fmt.Errorf("%s names over %d folders; shorten it", what, maxSearchFolders))
			return nil
		}
	}
	return folders
}

// open returns nil unless the path leads to a folder.
func (s *survey) open(folder string) *Handle {
	h, known := s.handles[folder]
	if known {
		return h
	}
	h, err := s.root.Open(folder)
	if s.ok(err) && !h.Is(unix.S_IFDIR) {
		h.Close()
		h = nil
	}
	s.handles[folder] = h
	return h
}

func (s *survey) folder(folderPath string) *Folder {
	if folder, known := s.facts.Folders[folderPath]; known {
		return folder
	}
	folder := &Folder{Base: folderPath}
	h, below := s.open(folderPath), ""
	for h == nil && folder.Base != "/" {
		folder.Base, below = path.Dir(folder.Base), path.Base(folder.Base)
		h = s.open(folder.Base)
	}
	if h != nil {
		folder.BaseID, folder.IsTop, folder.Access = h.ID, s.root.IsTop(h), s.root.Access(h)
		// A dead link or a file may stand where a folder would have to be made.
		if below != "" && s.entry(h, below) != (Entry{}) {
			folder.Access = Closed
		}
	}
	s.facts.Folders[folderPath] = folder
	return folder
}

func (s *survey) lookAt(paths ...string) {
	for _, p := range paths {
		s.look(path.Dir(p), path.Base(p))
	}
}

func (s *survey) look(folderPath string, names ...string) {
	folder, h := s.folder(folderPath), s.open(folderPath)
	if h == nil {
		return
	}
	for _, name := range names {
		if entry := s.entry(h, name); entry != (Entry{}) {
			if folder.Entries == nil {
				folder.Entries = map[string]Entry{}
			}
			folder.Entries[name] = entry
		}
	}
}

func (s *survey) entry(folder *Handle, name string) (entry Entry) {
	h, err := s.root.child(folder, name)
	if !s.ok(err) {
		return entry
	}
	defer h.Close()
	entry.Mounted = h.MountID != folder.MountID
	if h.Is(unix.S_IFLNK) {
		entry.Link, err = h.Target()
		if s.ok(err) {
			h, err = s.root.Open(h.Path)
		}
		if !s.ok(err) {
			return entry
		}
		defer h.Close()
	}
	entry.ID, entry.Kind = h.ID, Special
	switch h.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		entry.Kind, entry.Coverable = Regular, s.root.Coverable(h)
	case unix.S_IFDIR:
		entry.Kind, entry.Coverable = Directory, s.root.Coverable(h)
	case unix.S_IFCHR:
		entry.Kind, entry.Major, entry.Minor = Device, h.Major, h.Minor
	}
	return entry
}

func (s *survey) readCache() {
	s.facts.Cache = new(ldcache.Cache)
	data, err := s.root.ReadFile(ldcache.Path, ldcache.MaxSize)
	if !s.ok(err) {
		return
	}
	cache, err := ldcache.Decode(data)
	if errors.Is(err, ldcache.ErrNotACache) {
		return // the loader ignores it, so replacing it loses nothing
	}
	if err != nil {
		s.ok(fmt.Errorf("the image's %s is damaged: %w; run ldconfig in the image", ldcache.Path, err))
		return
	}
	s.facts.Cache, s.facts.CacheData = cache, data
	for _, e := range cache.Entries {
		if LeftByEarlierStart(e) {
			s.lookAt(e.Path)
		}
	}
}

// LeftByEarlierStart reports whether gpu-hook could have written a cache entry.
func LeftByEarlierStart(e ldcache.Entry) bool {
	return InOwnFolder(e.Path) && e.Path == path.Clean(e.Path)
}
