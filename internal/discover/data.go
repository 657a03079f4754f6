package discover

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/version"
)

// mpsFolder is where CUDA looks for the MPS daemon, wherever the host has it.
const mpsFolder = "/tmp/nvidia-mps"

func (s *search) data(e entry) []File {
	name := strings.ReplaceAll(e.name, "{version}", s.driver.Version)
	if e.oldKernel != "" {
		release, _, _ := strings.Cut(s.host.readText("/proc/sys/kernel/osrelease"), "-")
		if release == "" || version.Compare(release, e.oldKernel) >= 0 {
			return nil
		}
	}
	if e.library != "" && !slices.ContainsFunc(s.driver.Files, func(f File) bool { return f.SONAME == e.library }) {
		return nil
	}
	if isManifest(name) {
		return s.manifest(name, e.library)
	}
	for _, candidate := range s.dataPlaces(name) {
		stat := candidate.root.stat
		if e.writable {
			stat = candidate.root.statUnlinked
		}
		file, err := stat(candidate.path)
		// A socket in a folder that is closed to this user is as good as absent.
		if errors.Is(err, fs.ErrPermission) || !s.accept(file, err) {
			continue
		}
		if file.Mode&unix.S_IFMT == unix.S_IFREG && file.Mode&0o111 != 0 && path.Ext(name) == "" {
			return s.programIn(filepath.Dir(file.HostPath), filepath.Base(file.HostPath))
		}
		file.Kind, file.Name, file.Writable = Data, name, e.writable
		return []File{file}
	}
	return nil
}

type place struct {
	root tree
	path string
}

// dataPlaces lists where the host may keep what the container expects at name.
func (s *search) dataPlaces(name string) (places []place) {
	add := func(root tree, paths ...string) {
		for _, p := range paths {
			if candidate := (place{root, p}); !slices.Contains(places, candidate) {
				places = append(places, candidate)
			}
		}
	}
	if name == mpsFolder && s.host.Config.MPSFolder.Path != "" {
		return []place{{s.host.tree, s.host.Config.MPSFolder.Path}}
	}
	if rest, ok := strings.CutPrefix(name, "/var/run/"); ok {
		add(s.tree, "/run/"+rest)
		add(s.host.tree, "/run/"+rest)
	}
	for _, top := range []string{"/usr/share/", "/etc/", "/lib/"} {
		if rest, ok := strings.CutPrefix(name, top); ok && strings.Contains(rest, "/") {
			if s.dataFolders == nil {
				s.dataFolders = s.expand("data-folders")
			}
			for _, folder := range s.dataFolders {
				add(s.tree, path.Join(folder, rest))
			}
			if len(s.driver.Files) > 0 && top == "/usr/share/" {
				// GKE keeps nvoptix.bin beside the libraries.
				add(s.tree, path.Join(s.Inside(filepath.Dir(s.driver.Files[0].HostPath)), path.Base(name)))
			}
		}
	}
	add(s.tree, name)
	add(s.host.tree, name)
	return places
}

func isManifest(name string) bool {
	return path.Ext(name) == ".icd" || path.Ext(name) == ".json" && strings.HasSuffix(path.Dir(name), ".d")
}

// manifest takes the host's, with its library named as the container knows it.
// Where the host has the library and no manifest, it writes one.
func (s *search) manifest(name, library string) []File {
	file := File{Kind: Manifest, Name: name, For: library}
	if path.Ext(name) == ".icd" && library != "" {
		file.Content = []byte(library + "\n")
		return []File{file}
	}
	machine, _, _ := strings.Cut(s.arch.Triplet(), "-")
	for _, candidate := range s.dataPlaces(name) {
		// RHEL has a manifest for each architecture, each with an absolute path.
		for _, variant := range []string{candidate.path, strings.TrimSuffix(candidate.path, ".json") + "." + machine + ".json"} {
			if text := candidate.root.readText(variant); text != "" {
				file.HostPath, file.Content = candidate.root.path(variant), []byte(stripFolders(text)+"\n")
				return []File{file}
			}
		}
	}
	if library == "" {
		return nil
	}
	// Vulkan's loader asks the driver itself for any version above 1.0.
	file.Content = fmt.Appendf(nil, `{"file_format_version": "1.0.0", "ICD": {"library_path": %q, "api_version": "1.3.0"}}`+"\n", library)
	return []File{file}
}

// stripFolders leaves the rest of a manifest as it is, whatever its schema.
func stripFolders(manifest string) string {
	if !strings.Contains(manifest, "/") {
		return manifest
	}
	return regexp.MustCompile(`("library_path"\s*:\s*"|^)[^"{]*/`).ReplaceAllString(manifest, "$1")
}
