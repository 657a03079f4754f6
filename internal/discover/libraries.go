package discover

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/request"
	"github.com/gpu-hook/gpu-hook/internal/version"
)

func (s *search) findLibraries() {
	s.findAll(func(e entry) bool { return e.kind == Library })
	if everything := request.AllCapabilities &^ request.Compat32; s.capabilities&everything != everything || s.driver.Version == "" {
		return
	}
	// A new driver may have libraries that no list knows yet.
	var folders []string
	for _, file := range s.driver.Files {
		if folder := filepath.Dir(file.HostPath); !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	for _, folder := range append(folders, s.libraryFolders().linked...) {
		for _, name := range s.libraryFolders().names(folder) {
			if strings.HasPrefix(name, "lib") && version.OfLibrary(name) == s.driver.Version {
				s.find(entry{name: elfinfo.Stem(name), kind: Library}, "the capability all")
			}
		}
	}
}

// library takes a name that ends in ".so" to carry the driver's version. So a
// stub, or a link to another driver, is never even looked at.
func (s *search) library(e entry) []File {
	name, folders := e.name, s.libraryFolders().holding(e.name)
	if path.IsAbs(name) {
		name, folders = path.Base(name), slices.Values([]string{s.path(path.Dir(name))})
	} else if name == elfinfo.Stem(name) {
		name += "." + s.driver.Version
	}
	if !strings.HasSuffix(name, ".") {
		for folder := range folders {
			if file, ok := s.libraryIn(folder, name, e); ok {
				return []File{file}
			}
		}
	}
	if !e.general || path.IsAbs(e.name) {
		return nil
	}
	// As in Apptainer's lists, the entry is then the start of a name.
	var found []File
	for folder := range s.libraryFolders().holding(e.name) {
		for _, name := range s.libraryFolders().startingWith(folder, e.name) {
			if file, ok := s.libraryIn(folder, name, e); ok {
				found = append(found, file)
			}
		}
		if len(found) > 0 {
			break
		}
	}
	return found
}

func (s *search) libraryIn(folder, name string, e entry) (File, bool) {
	file, err := s.readELF(folder, name, func(file *File, parsed *elfinfo.File) (err error) {
		carried := version.OfLibrary(file.Name)
		file.Kind, file.General = Library, e.general && carried == "" && s.driver.Platform == ""
		if file.General {
			file.Wants, err = parsed.VersionsNeeded()
		}
		// A plug-in may have no SONAME.
		if file.SONAME == "" && !e.required {
			file.SONAME = name
		}
		return cmp.Or(err, s.checkArch(file), s.checkNames(*file, name, e))
	})
	if err == nil {
		err = s.findNeeds(file)
	}
	if err == nil && filepath.Dir(file.HostPath) != folder && !slices.Contains(s.libraryFolders().linked, folder) {
		s.folders.linked = append(s.folders.linked, folder)
	}
	if path.IsAbs(e.name) {
		file.Aliases = []string{name}
	}
	return file, s.accept(file, err)
}

func (s *search) checkNames(file File, asked string, e entry) error {
	ofDriver := func(name string) bool { return s.driver.Version != "" && version.OfLibrary(name) != "" }
	switch {
	case ofDriver(asked) && file.Name != asked && version.OfLibrary(asked) == s.driver.Version:
		return fmt.Errorf("%s is a link to it, but it is not version %s", asked, s.driver.Version)
	case ofDriver(file.Name) && version.OfLibrary(file.Name) != s.driver.Version:
		return fmt.Errorf("it is not version %s", s.driver.Version)
	case ofDriver(file.SONAME) && file.SONAME != file.Name:
		return fmt.Errorf("its SONAME %q is another version's", file.SONAME)
	case path.IsAbs(e.name) && elfinfo.IsSONAMEOf(file.SONAME, file.SONAME) && !strings.Contains(file.SONAME, "/"):
	case !elfinfo.IsSONAMEOf(file.SONAME, asked):
		return fmt.Errorf("its SONAME is %q", file.SONAME)
	}
	return nil
}

// findNeeds brings in the driver's own dependencies: those that carry its
// version or stand in the list. The others belong to the image, so the host's
// are only offered, and only for a library that is itself general.
func (s *search) findNeeds(file File) error {
	for _, need := range file.Needs {
		if elfinfo.IsGlibc(need) {
			continue
		}
		stem := elfinfo.Stem(need)
		listed := slices.IndexFunc(s.entries, func(l entry) bool { return !l.general && (l.name == need || l.name == stem) })
		e := entry{name: stem, kind: Library}
		switch needed := version.OfLibrary(need); {
		case file.General && listed < 0:
			s.find(entry{name: need, kind: Library, options: options{general: true}}, file.Name)
			continue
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

// installedVersion picks the libraries when no module does: the newest set.
func (s *search) installedVersion() string {
	for _, e := range s.entries {
		if e.kind == Library && e.required {
			if versions := s.libraryFolders().versionsOf(e.name); len(versions) > 0 {
				s.folders = nil // some are named for the version
				return slices.MaxFunc(versions, version.Compare)
			}
		}
	}
	return ""
}
