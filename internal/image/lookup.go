package image

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/glob"
	"github.com/gpu-hook/gpu-hook/internal/inode"
)

// ok records any error that is more than a missing file.
func (s *survey) ok(err error) bool {
	if err != nil && !Absent(err) && s.err == nil {
		s.err = err
	}
	return err == nil
}

// spend reports whether the survey may look at this many more names.
func (s *survey) spend(names int) bool {
	if s.lookups += names; s.lookups > maxLookups {
		s.ok(fmt.Errorf("the image's search paths lead to over %d names; shorten its ld.so.conf, PATH and LD_LIBRARY_PATH", maxLookups))
	}
	return s.err == nil
}

// folderList makes each folder absolute and clean, and keeps its first mention.
func (s *survey) folderList(what string, items []string) (folders []string) {
	if len(items) > maxSearchFolders {
		s.ok(fmt.Errorf("%s names over %d folders; shorten it", what, maxSearchFolders))
		return nil
	}
	for _, folder := range items {
		if folder = s.root.absolute(folder); strings.Contains(folder, "..") && s.open(folder) != nil {
			folder = s.root.RealPath(s.open(folder))
		}
		if folder = path.Clean(folder); len(folder) < unix.PathMax && strings.Count(folder, "/") <= maxDepth && !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	return folders
}

func cost(containerPath string) int { return strings.Count(containerPath, "/") }

func (s *survey) exists(containerPath string) bool {
	if !s.spend(cost(containerPath)) {
		return false
	}
	h, err := s.root.Open(containerPath)
	if s.ok(err) {
		h.Close()
	}
	return err == nil
}

func (s *survey) list(folder string) []string {
	h := s.open(folder)
	if h == nil {
		return nil
	}
	names, err := h.Names()
	if !s.ok(err) || !s.spend(len(names)) {
		return nil
	}
	return names
}

func (s *survey) glob(pattern string) []string {
	return glob.Tree{List: s.list, Exists: s.exists}.Expand(pattern)
}

// open returns nil unless the path leads to a folder.
func (s *survey) open(folder string) *Handle {
	h, known := s.handles[folder]
	if known || !s.spend(cost(folder)) {
		return h
	}
	h, err := s.root.Open(folder)
	if s.ok(err) && !h.Is(unix.S_IFDIR) {
		h.Close()
		h = nil
	}
	if s.err == nil || h != nil {
		s.handles[folder] = h
	}
	return h
}

func (s *survey) folder(folderPath string) *Folder {
	if folder, known := s.facts.Folders[folderPath]; known {
		return folder
	}
	folder := &Folder{Base: folderPath}
	h, below := s.open(folderPath), ""
	for h == nil && folder.Base != "/" && s.err == nil {
		folder.Base, below = path.Dir(folder.Base), path.Base(folder.Base)
		h = s.open(folder.Base)
	}
	if h != nil {
		folder.BaseID, folder.IsTop, folder.Access = h.ID, s.root.IsTop(h), s.root.Access(h)
		if folder.Access == ReadOnly {
			folder.RealBase = s.root.RealPath(h)
		}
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
	if !s.spend(1) || slices.Contains(s.free[folder], name) {
		return entry
	}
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
		if h.HardLinked {
			entry.HardLink = s.root.RealPath(h)
		}
	case unix.S_IFDIR:
		entry.Kind, entry.Coverable = Directory, s.root.Coverable(h)
	case unix.S_IFCHR:
		entry.Kind, entry.Major, entry.Minor = Device, h.Major, h.Minor
		entry.OpenToAll = inode.OpenToAll(h.Mode)
		entry.Coverable = !entry.OpenToAll && s.root.Coverable(h)
	}
	return entry
}
