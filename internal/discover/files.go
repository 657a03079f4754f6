package discover

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// search finds the files of one driver, in one tree and for one architecture.
type search struct {
	tree
	host         *Host
	driver       *Driver
	arch         elfinfo.Arch
	entries      []entry
	capabilities request.Capabilities
	folders      *libraryFolders
	// tried holds the entries already looked for, and whether each was found.
	tried                       map[string]bool
	majors                      map[string]uint32
	programFolders, dataFolders []string
}

func (h *Host) findFiles(root tree, d *Driver, entries []entry, query Query) {
	newSearch := func(arch elfinfo.Arch, d *Driver) *search {
		return &search{tree: root, host: h, driver: d, arch: arch, entries: entries, capabilities: query.Capabilities, tried: make(map[string]bool, 32)}
	}
	s := newSearch(h.Arch, d)
	if query.NodesOnly {
		s.findAll(func(e entry) bool { return e.kind == Device || e.kind == Data && e.capabilities.HasAny(request.Extras) })
		return
	}
	d.Files = make([]File, 0, 24)
	if d.Vendor == request.NVIDIA && d.Platform == "" && d.Version == "" {
		d.Version = s.installedVersion()
	}
	// Libraries go first, because the rest is looked for beside them.
	s.findLibraries()
	s.findAll(func(e entry) bool { return e.kind != Library })

	if narrow := h.Arch.Narrow(); query.Capabilities.HasAny(request.Compat32) && narrow != "" && d.Version != "" {
		// What the host lacks of these is no fault, so only the files are kept.
		extra := &Driver{Version: d.Version}
		newSearch(narrow, extra).findLibraries()
		d.Files = append(d.Files, slices.DeleteFunc(extra.Files, func(f File) bool { return f.General })...)
	}
}

func (s *search) findAll(selects func(entry) bool) {
	for _, e := range s.entries {
		if !e.capabilities.HasAny(s.capabilities) || !selects(e) || s.find(e, "") || !e.required || s.host.Config.Excludes(e.name) {
			continue
		}
		missing := Missing{Kind: e.kind, Name: e.name, Capabilities: e.capabilities}
		if e.kind == Library && e.name == elfinfo.Stem(path.Base(e.name)) && s.arch == s.host.Arch {
			missing.SONAME, missing.Versions = e.name+".1", s.libraryFolders().versionsOf(e.name)
			missing.Stub = s.host.stub(missing.SONAME)
		}
		if e.name == mpsFolder && s.host.Config.MPSFolder.Path != "" {
			missing.Name = s.host.Config.MPSFolder.Path
		}
		s.driver.Missing = append(s.driver.Missing, missing)
	}
}

// find adds the entry's files to the driver, once, and reports whether there is any.
func (s *search) find(e entry, neededBy string) bool {
	if found, tried := s.tried[e.name]; tried {
		return found
	}
	s.tried[e.name] = true // ends a cycle of dependencies
	var found []File
	switch {
	case s.host.Config.Excludes(e.name, path.Base(e.name)):
	case e.kind == Library:
		found = s.library(e)
	case e.kind == Program:
		found = s.program(e.name)
	case e.kind == Device:
		found = s.nodes(e)
	default:
		found = s.data(e)
	}
	found = slices.DeleteFunc(found, func(f File) bool { return s.host.Config.Excludes(f.Name, f.SONAME, s.Inside(f.HostPath)) })
	for _, file := range found {
		file.NeededBy = neededBy
		s.add(file, e.name)
	}
	s.tried[e.name] = len(found) > 0
	return len(found) > 0
}

// add gives a file the options of the entries with its name. Another name may
// have led to the same file already, and then the two become one.
func (s *search) add(file File, name string) {
	at := slices.IndexFunc(s.driver.Files, func(known File) bool {
		return known.Kind == file.Kind && (known.Name == file.Name || file.Kind == Library && known.SONAME == file.SONAME)
	})
	if at < 0 {
		at, s.driver.Files = len(s.driver.Files), append(s.driver.Files, file)
	}
	kept := &s.driver.Files[at]
	if file.NeededBy == "" {
		kept.NeededBy = ""
	}
	kept.Aliases = append(kept.Aliases, file.Aliases...)
	for i := range s.entries {
		e := &s.entries[i]
		if e.name != name {
			continue
		}
		if kept.Capabilities |= e.capabilities; e.capabilities.HasAny(s.capabilities) {
			kept.Aliases, kept.Paths = append(kept.Aliases, e.aliases...), append(kept.Paths, e.paths...)
			kept.Preload, kept.Required = kept.Preload || e.preload, kept.Required || e.required
		}
		if e.linkName != "" {
			kept.LinkName = e.linkName
		}
	}
}

// accept records why a file that exists was passed over.
func (s *search) accept(file File, err error) bool {
	if err != nil && !absent(err) {
		s.driver.Rejected = append(s.driver.Rejected, Rejected{HostPath: file.HostPath, Reason: err.Error()})
	}
	return err == nil
}

func (s *search) checkArch(file *File) error {
	if file.Arch != s.arch {
		return fmt.Errorf("it is built for %s, not %s", file.Arch, s.arch)
	}
	return nil
}

// expand yields the folders of a built-in list, as they are for this driver.
func (s *search) expand(list string) (folders []string) {
	driver := ""
	if len(s.driver.Files) > 0 && s.driver.Files[0].Kind == Library {
		driver = s.Inside(filepath.Dir(s.driver.Files[0].HostPath))
	}
	branch, _, _ := strings.Cut(s.driver.Version, ".")
	values := [][2]string{
		{"{triplet}", s.arch.Triplet()}, {"{version}", s.driver.Version}, {"{branch}", branch},
		{"{driver}", driver}, {"{flavour}", strings.TrimPrefix(path.Base(driver), ".")},
	}
	folders = make([]string, 0, 32)
	for _, folder := range listLines(builtIn(list)) {
		for _, v := range values {
			if strings.Contains(folder, "{") && v[1] != "" && strings.Contains(folder, v[0]) {
				folder = path.Clean(strings.ReplaceAll(folder, v[0], v[1]))
			}
		}
		if strings.Contains(folder, "*") {
			folders = append(folders, s.glob(folder)...)
		} else if !strings.Contains(folder, "{") {
			folders = append(folders, folder)
		}
	}
	return folders
}
