package image

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/ldcache"
)

// NixFolder is where programs built with Nix look for a driver.
const NixFolder = "/run/opengl-driver/lib"

// Loader is how the image's programs find libraries.
type Loader struct {
	// Caches has /etc/ld.so.cache first, then that of a loader with its own prefix.
	Caches []CacheFile
	// Conf is what ldconfig would read.
	Conf LoaderConf
	// SystemFolder is the first that glibc searches with no cache.
	SystemFolder string
	// Rivals are the image's copies that would be found before the driver's.
	Rivals []Rival
	// Musl is nil unless the image has that loader.
	Musl *Musl
	// Nix means that the image has programs that look in NixFolder.
	Nix bool
}

// CacheFile is a loader cache. If the image lacks it, it is empty and has no Data.
type CacheFile struct {
	Path string
	*ldcache.Cache
	Data []byte
}

// Musl describes the loader that has a list of folders in place of a cache.
type Musl struct {
	PathFile, SearchPath string
	// RunsProgram means that the container's own program uses it.
	RunsProgram bool
}

// Rival is a file of the image with the name of a driver library.
type Rival struct {
	Path string
	// Via names the setting that leads there.
	Via string
	// Arch is empty unless it is a sound ELF file.
	Arch elfinfo.Arch
}

// searchFolder is one that the loader tries before its cache.
type searchFolder struct{ path, via string }

func (s *survey) readLoader(arch elfinfo.Arch) {
	s.arch = arch
	loader := &s.facts.Loader
	s.lookAt(LoaderConfFile, LoaderConfEntry)
	s.readCache(ldcache.Path)
	s.readLoaderConf()
	for _, folder := range arch.SystemFolders() {
		if s.open(folder) != nil {
			loader.SystemFolder = folder
			break
		}
	}

	program, err := s.root.FindProgram(s.root.spec.Process.Args)
	if err != nil {
		// Reporting that is the runtime's business.
		logrus.Debugf("the container's program tells nothing: %v", err)
		program = &Program{Path: "/", File: new(elfinfo.File)}
	}
	asker := elfinfo.Asker{Name: "the program", Origin: path.Dir(program.Path), RPath: program.RPath, RunPath: program.RunPath}
	for _, search := range elfinfo.BeforeCache([]elfinfo.Asker{asker}, elfinfo.VariablePath(s.root.spec.Getenv("LD_LIBRARY_PATH"), asker.Origin)) {
		for _, folder := range s.folderList(search.Via, search.Folders) {
			s.ahead = append(s.ahead, searchFolder{folder, search.Via})
		}
	}

	// Nix and Gentoo Prefix build glibc to read the cache under its own prefix.
	if prefix := path.Dir(path.Dir(program.Interpreter)); len(prefix) > len("/usr") && path.IsAbs(prefix) && cost(prefix) < maxDepth &&
		!strings.HasPrefix(prefix, "/usr/lib") && !elfinfo.IsMusl(program.Interpreter) {
		s.readCache(prefix + ldcache.Path)
	}
	loader.Nix = s.open("/nix/store") != nil || slices.ContainsFunc(s.ahead, func(f searchFolder) bool { return f.path == NixFolder })
	if musl, pathFile := arch.Musl(); s.exists(musl) {
		s.lookAt(pathFile)
		loader.Musl = &Musl{PathFile: pathFile, SearchPath: elfinfo.MuslDefaults, RunsProgram: elfinfo.IsMusl(program.Interpreter)}
		if data, err := s.root.ReadFile(pathFile, maxConfSize); s.ok(err) {
			loader.Musl.SearchPath = string(data)
		}
	}
}

func (s *survey) readCache(cachePath string) {
	s.lookAt(cachePath)
	file := CacheFile{Path: cachePath, Cache: new(ldcache.Cache)}
	if data, err := s.root.ReadFile(cachePath, ldcache.MaxSize); s.ok(err) {
		switch cache, err := ldcache.Decode(data); {
		case err == nil:
			file.Cache, file.Data = cache, data
		case !errors.Is(err, ldcache.ErrNotACache): // which the loader ignores, so replacing it loses nothing
			s.ok(fmt.Errorf("the image's %q is damaged: %w; run ldconfig in the image", cachePath, err))
		}
	}
	s.facts.Caches = append(s.facts.Caches, file)
	for _, e := range file.Entries {
		if LeftByEarlierStart(e) {
			s.lookAt(e.Path)
		}
	}
}

// LeftByEarlierStart reports whether gpu-hook could have written a cache entry.
func LeftByEarlierStart(e ldcache.Entry) bool {
	if !InOwnFolder(e.Path) {
		return false
	}
	name := e.Path[strings.LastIndexByte(e.Path, '/')+1:]
	folder := strings.TrimSuffix(e.Path[:max(len(e.Path)-len(name)-1, 0)], "/"+NarrowFolder)
	return name == e.Name && name != "" && name[0] != '.' && (folder == DriverFolder || folder == SpareFolder)
}

func (s *survey) findRivals(names []string) {
	for _, folder := range s.ahead {
		s.addRivals(folder, names)
	}
	for _, folder := range s.facts.Conf.Before {
		// ldconfig goes by a file's SONAME, and would make any link that is missing.
		files := slices.DeleteFunc(s.list(folder), func(file string) bool {
			return !slices.ContainsFunc(names, func(name string) bool { return elfinfo.Stem(name) == elfinfo.Stem(file) })
		})
		slices.Sort(files)
		s.addRivals(searchFolder{folder, "ld.so.conf"}, files)
	}
	if folder := s.facts.SystemFolder; folder != "" {
		s.look(folder, s.facts.inSystemFolder(names)...)
		// There the cache wins, but the linker would take another tool's empty libcuda.so.
		for _, name := range names {
			if file := path.Join(folder, name); isLinkName(name) && s.facts.Entry(file).Kind == Regular && s.copyAt(file).Arch == "" {
				s.facts.Rivals = append(s.facts.Rivals, Rival{Path: file, Via: "the linker's folders"})
			}
		}
	}
	if s.facts.Nix {
		s.look(NixFolder, names...)
	}
}

// inSystemFolder picks the names that matter there: all if the loader will need
// links to the driver, and else only the linker's.
func (f *Facts) inSystemFolder(names []string) []string {
	cache := f.Entry(ldcache.Path)
	cacheServes := cache.Kind == Regular && cache.Coverable
	if f.Replaceable(ldcache.Path) {
		cacheServes = f.TakesConfEntry()
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return cacheServes && !isLinkName(name) })
}

func isLinkName(name string) bool { return name == elfinfo.Stem(name) }

func (s *survey) addRivals(folder searchFolder, names []string) {
	if s.open(folder.path) == nil {
		return
	}
	s.look(folder.path, names...)
	for _, name := range names {
		if s.facts.Folders[folder.path].Entries[name].Kind == Regular {
			rival := Rival{Path: path.Join(folder.path, name), Via: folder.via}
			rival.Arch = s.copyAt(rival.Path).Arch
			s.facts.Rivals = append(s.facts.Rivals, rival)
		}
	}
}
