package discover

import (
	"errors"
	"path/filepath"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// program passes over shell wrappers, which name paths of the host.
func (s *search) program(name string) []File {
	if s.programFolders == nil {
		var folders []string
		for _, folder := range s.host.Config.ProgramFolders {
			folders = append(folders, folder.Path)
		}
		for _, folder := range append(folders, s.expand("program-folders")...) {
			s.programFolders = append(s.programFolders, s.path(folder))
		}
	}
	for _, folder := range s.programFolders {
		if found := s.programIn(folder, name); found != nil {
			return found
		}
	}
	return nil
}

var errNixLoader = errors.New("it needs a loader in the host's /nix/store")

func (s *search) programIn(folder, name string) []File {
	inspect := func(file *File, parsed *elfinfo.File) (err error) {
		if strings.HasPrefix(parsed.Interpreter, "/nix/store/") {
			return errNixLoader
		}
		// Unlike NVIDIA's, the others' programs are built for the host's glibc.
		if file.General = s.driver.Vendor != request.NVIDIA; file.General {
			file.Wants, err = parsed.VersionsNeeded()
		}
		return errors.Join(err, s.checkArch(file))
	}
	file, err := s.readELF(folder, name, inspect)
	if errors.Is(err, errNixLoader) {
		// Nix keeps NVIDIA's programs here as they came, for containers.
		if original, originalErr := s.readELF(filepath.Join(file.HostPath, "../../origBin"), name, inspect); originalErr == nil {
			file, err = original, nil
		}
	}
	if !s.accept(file, err) {
		return nil
	}
	file.Kind, file.Name, file.SONAME = Program, name, ""
	return []File{file}
}
