package discover

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/request"
	"github.com/gpu-hook/gpu-hook/internal/version"
)

// search finds the files of one driver.
type search struct {
	*Host
	driver  *Driver
	entries []entry
	folders *libraryFolders
	// tried holds the entries already looked for, and whether each was found.
	tried map[string]bool
}

func (h *Host) findFiles(d *Driver, entries []entry, capabilities request.Capabilities) {
	s := search{Host: h, driver: d, entries: entries, tried: make(map[string]bool, len(entries))}
	if h.SkipFiles {
		entries = slices.DeleteFunc(entries, func(e entry) bool { return e.kind != Device })
		s.entries = entries
	} else {
		s.folders = h.libraryFolders(entries)
	}
	d.Files = make([]File, 0, len(entries))
	if d.Version = d.Module; d.Version == "" {
		d.Version = s.installedVersion()
	}
	// Libraries go first, because the programs are looked for beside them.
	for _, kind := range []Kind{Library, Program, Device} {
		for _, e := range entries {
			if e.kind != kind || !e.capabilities.HasAny(capabilities) || s.find(e, "") || !e.required {
				continue
			}
			missing := Missing{Kind: kind, Name: e.name}
			if kind == Library {
				missing.SONAME, missing.Versions = e.name+".1", s.folders.versionsOf(e.name)
				missing.Stub = h.stub(missing.SONAME)
			}
			d.Missing = append(d.Missing, missing)
		}
	}
}

// installedVersion picks the libraries when no module does: the newest set.
func (s *search) installedVersion() string {
	for _, e := range s.entries {
		if e.kind == Library && e.required {
			if versions := s.folders.versionsOf(e.name); len(versions) > 0 {
				return slices.MaxFunc(versions, version.Compare)
			}
		}
	}
	return ""
}

// find adds the entry's file to the driver, once, and reports whether it is there.
func (s *search) find(e entry, neededBy string) bool {
	if found, tried := s.tried[e.name]; tried {
		return found
	}
	s.tried[e.name] = true // ends a cycle of dependencies
	var file File
	var found bool
	switch e.kind {
	case Library:
		file, found = s.library(e)
	case Program:
		file, found = s.program(e.name)
	case Device:
		node, err := s.node(e.name)
		file, found = node, s.accept(node, err)
	}
	if s.tried[e.name] = found; found {
		file.Kind, file.NeededBy, file.Aliases, file.LinkName, file.Preload = e.kind, neededBy, e.aliases, e.linkName, e.preload
		for _, listed := range s.entries {
			if listed.name == e.name {
				file.Capabilities |= listed.capabilities
			}
		}
		s.driver.Files = append(s.driver.Files, file)
	}
	return found
}

// accept records why a file that exists was passed over.
func (s *search) accept(file File, err error) bool {
	if err != nil && !absent(err) {
		s.driver.Rejected = append(s.driver.Rejected, Rejected{HostPath: file.HostPath, Reason: err.Error()})
	}
	return err == nil
}

// library takes a name that ends in ".so" to carry the driver's version. So a
// stub, or a link to another driver, is never even looked at.
func (s *search) library(e entry) (File, bool) {
	name, versioned := e.name, e.name == elfinfo.Stem(e.name)
	if versioned {
		if s.driver.Version == "" {
			return File{}, false
		}
		name += "." + s.driver.Version
	}
	for folder := range s.folders.holding(e.name) {
		file, parsed, err := s.readELF(folder, name)
		switch {
		case err != nil:
		case versioned && file.Name != name:
			err = fmt.Errorf("%s is a link to it, but it is not version %s", name, s.driver.Version)
		case !elfinfo.IsSONAMEOf(parsed.SONAME, name):
			err = fmt.Errorf("its SONAME is %q", parsed.SONAME)
		case version.OfLibrary(parsed.SONAME) != "" && parsed.SONAME != name:
			err = fmt.Errorf("its SONAME %q is another version's", parsed.SONAME)
		default:
			file.SONAME = parsed.SONAME
			err = s.findNeeds(file)
		}
		if s.accept(file, err) {
			return file, true
		}
	}
	return File{}, false
}

// findNeeds brings in the driver's own dependencies: those that carry its
// version or stand in the list. The others belong to the image.
func (s *search) findNeeds(file File) error {
	for _, need := range file.Needs {
		e := entry{name: elfinfo.Stem(need), kind: Library}
		listed := slices.IndexFunc(s.entries, func(l entry) bool { return l.name == need || l.name == e.name })
		switch needed := version.OfLibrary(need); {
		case needed != "" && needed != s.driver.Version:
			return fmt.Errorf("it needs %s, of another driver", need)
		case listed >= 0:
			e = s.entries[listed]
		case needed == "":
			continue
		}
		if !s.find(e, file.Name) {
			return errors.New("it needs " + need + ", which is missing")
		}
	}
	return nil
}

// program passes over shell wrappers, which name paths of the host.
func (s *search) program(name string) (File, bool) {
	var folders []string
	if len(s.driver.Files) > 0 && s.driver.Files[0].Kind == Library {
		folders = append(folders, path.Join(s.Inside(filepath.Dir(s.driver.Files[0].HostPath)), "../bin"))
	}
	for _, folder := range listLines(programFolderList) {
		folders = append(folders, folder)
	}
	for _, folder := range folders {
		if file, _, err := s.readELF(s.path(folder), name); s.accept(file, err) {
			file.Name = name
			return file, true
		}
	}
	return File{}, false
}
