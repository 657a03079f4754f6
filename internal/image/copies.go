package image

import (
	"path"
	"slices"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/cuda"
	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/inode"
	"github.com/gpu-hook/gpu-hook/internal/ldcache"
	"github.com/gpu-hook/gpu-hook/internal/toolkit"
	"github.com/gpu-hook/gpu-hook/internal/version"
)

// Copy is a driver library that the image carries. It has only a Path unless it
// is a sound ELF file.
type Copy struct {
	Path   string
	SONAME string
	Arch   elfinfo.Arch
	ID     inode.ID
	Note   []byte
}

// Compat is a forward compatibility package. A baked-in driver has the same
// files, so only the word "compat" in its folder's path tells them apart.
type Compat struct {
	Version string
	// Libcuda has only its Path, and Companions is empty, if the host's is as new.
	Libcuda Copy
	// Companions are its JIT and debugger libraries.
	Companions []Copy
}

// Real images have one or two packages of under ten libraries.
const maxCompat, maxCompanions = 16, 32

func (s *survey) copyAt(containerPath string) Copy {
	const reading = 10 // costs as much as that many lookups
	found := Copy{Path: containerPath}
	if !s.spend(reading) {
		return found
	}
	// A damaged file is a fact about the image, and no error.
	_ = s.root.ReadELF(containerPath, func(h *Handle, file *elfinfo.File) error {
		note, err := file.Note(cuda.NoteOwner)
		if err == nil {
			found = Copy{Path: containerPath, SONAME: file.SONAME, Arch: file.Arch, ID: h.ID, Note: note}
		}
		return err
	})
	return found
}

func (s *survey) place(arch elfinfo.Arch) toolkit.Place {
	return toolkit.Place{Arch: arch, Glob: s.glob, Getenv: s.root.spec.Getenv}
}

func (s *survey) findCompat(hostDriver string) {
	if s.compatFolders == nil {
		s.compatFolders = s.place(s.arch).CompatFolders()
	}
	folders := slices.Concat(s.compatFolders, s.facts.Conf.Before)
	for _, folder := range s.ahead {
		folders = append(folders, folder.path)
	}
	if cached := s.cachedCopy("libcuda.so.1", s.arch); cached != "" {
		folders = append(folders, path.Dir(cached))
	}
	seen := map[inode.ID]bool{}
	for _, folder := range folders {
		if !strings.Contains(folder, "compat") || s.open(folder) == nil || seen[s.open(folder).ID] {
			continue
		}
		seen[s.open(folder).ID] = true
		names := s.list(folder)
		slices.Sort(names)
		for _, name := range names {
			if v := version.OfLibrary(name); v != "" && elfinfo.Stem(name) == "libcuda.so" && len(s.facts.Compat) < maxCompat {
				compat := Compat{Version: v, Libcuda: Copy{Path: path.Join(folder, name)}}
				if version.Compare(v, hostDriver) > 0 {
					s.readCompat(&compat, names)
				}
				s.facts.Compat = append(s.facts.Compat, compat)
			}
		}
	}
}

func (s *survey) readCompat(compat *Compat, names []string) {
	compat.Libcuda = s.copyAt(compat.Libcuda.Path)
	for _, name := range names {
		ofThisVersion := version.OfLibrary(name) == compat.Version && elfinfo.Stem(name) != "libcuda.so"
		if (ofThisVersion || name == "libnvidia-nvvm70.so.4") && len(compat.Companions) < maxCompanions {
			companion := s.copyAt(path.Join(path.Dir(compat.Libcuda.Path), name))
			// The SONAME becomes a file name in the driver folder.
			if companion.Arch == compat.Libcuda.Arch && elfinfo.IsSONAMEOf(companion.SONAME, name) {
				compat.Companions = append(compat.Companions, companion)
			}
		}
	}
}

// cachedCopy returns where the image's own cache leads, or led before an earlier start.
func (s *survey) cachedCopy(soname string, arch elfinfo.Arch) string {
	e, _ := s.facts.Caches[0].Lookup(soname, ldcache.FlagsFor(arch))
	if LeftByEarlierStart(e) {
		e.Path = s.facts.Entry(e.Path).Link
	}
	if !path.IsAbs(e.Path) || InOwnFolder(e.Path) {
		return ""
	}
	return e.Path
}

// findStandIns looks for the libraries that the host has no driver for.
func (s *survey) findStandIns(wanted Wanted) {
	if len(wanted.StandIns) == 0 {
		return
	}
	toolkits := s.place(wanted.Arch).Find()
	for _, soname := range wanted.StandIns {
		var candidates []string
		for _, t := range toolkits {
			// conda's packages spread the stubs over two folders.
			candidates = append(candidates, path.Join(t.Stubs, elfinfo.Stem(soname)), path.Join(t.Root, "lib/stubs", elfinfo.Stem(soname)))
		}
		for _, candidate := range append(candidates, s.cachedCopy(soname, wanted.Arch), path.Join("/", s.facts.SystemFolder, soname)) {
			if found := s.copyAt(candidate); !InOwnFolder(s.root.Readlink(candidate)) && found.SONAME == soname && found.Arch == wanted.Arch {
				s.facts.StandIns = append(s.facts.StandIns, found)
				break
			}
		}
	}
}

// findGeneral looks where the loader would.
func (s *survey) findGeneral(wanted Wanted) {
	s.facts.General = map[string][]string{}
	for _, soname := range slices.Compact(slices.Sorted(slices.Values(wanted.General))) {
		var candidates []string
		for _, folder := range s.ahead {
			candidates = append(candidates, path.Join(folder.path, soname))
		}
		candidates = append(candidates, s.cachedCopy(soname, wanted.Arch))
		// ROCm's own programs find its folder through their RUNPATH.
		for _, folder := range append(wanted.Arch.SystemFolders(), "/opt/rocm/lib") {
			candidates = append(candidates, path.Join(folder, soname))
		}
		for _, candidate := range candidates {
			if !s.spend(1) {
				return
			}
			_ = s.root.ReadELF(candidate, func(_ *Handle, file *elfinfo.File) error { // what cannot be read does not count
				offers, err := file.VersionsDefined()
				if err == nil && file.Arch == wanted.Arch && !InOwnFolder(s.root.Readlink(candidate)) {
					s.facts.General[soname] = offers
				}
				return err
			})
			if _, found := s.facts.General[soname]; found {
				break
			}
		}
	}
}
